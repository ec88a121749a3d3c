//go:build ops

package deployment_test

import (
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

const leaveResult = `result '{"state": "made", "credentials": {"key": "only-copy"}}'; echo >done`

func TestBuildsOutlastAReadOnlyDatabase(t *testing.T) {
	t.Parallel()
	postgres := testbed.StartPostgres(t)
	b := newBed(t, postgres.NewDatabase(t), nil)
	b.script("backup", "echo >backing-up; await later")
	running := b.act(b.deploy("{}"), "backup")
	b.script("apply", "echo >applying; await go; "+leaveResult)
	ending := b.submit("", "{}")
	b.read("backing-up")
	b.read("applying")

	postgres.SetReadOnly(t, true)
	testbed.Eventually(t, "writes to fail",
		func() bool { return b.server.Stderr.Contains("looking for due and abandoned jobs") })
	b.write("go", "")
	b.read("done")
	b.submit("", "{}").Expect(t, "unavailable")
	postgres.SetReadOnly(t, false)

	testbed.Eventually(t, "writes to work", func() bool { return b.submit("", "{}").Code() == "ok" })
	b.MustBuild(t, ending)
	equal(t, b.credential(ending.Get("deployment.id")), "only-copy")
	b.write("later", "")
	b.MustBuild(t, running)
}

func TestAResultIsKeptThoughItsBuildWasRescuedMeanwhile(t *testing.T) {
	t.Parallel()
	settings := testbed.PostgreSQL(t)
	proxy := testbed.StartProxy(t, settings)
	cutOff := newBed(t, proxy.Settings, nil)
	cutOff.db = testbed.Open(t, settings)
	other := cutOff.replica(testbed.Env{"GATEHOUSE_DATABASE_URL": settings.DatabaseURL, "GATEHOUSE_DATA_DIR": t.TempDir()})
	cutOff.script("apply", "await go; "+leaveResult)
	started := cutOff.submit("", "{}")
	cutOff.read("apply.input")

	proxy.Cut()
	cutOff.write("go", "")
	cutOff.read("done")
	other.exec("UPDATE jobs SET lease_until = 0")
	other.ends(started, "FAILED", "stopped answering")
	proxy.Mend()
	testbed.Eventually(t, "the credentials",
		func() bool { return other.credential(started.Get("deployment.id")) == "only-copy" })
}

func TestAResultSurvivesAShutdownWhileTheDatabaseIsAway(t *testing.T) {
	t.Parallel()
	proxy := testbed.StartProxy(t, testbed.PostgreSQL(t))
	b := newBed(t, proxy.Settings, nil)
	b.script("apply", "await go; "+leaveResult)
	started := b.submit("", "{}")
	b.read("apply.input")
	proxy.Cut()
	b.write("go", "")
	b.read("done")
	b.server.Signal(syscall.SIGTERM)
	testbed.Eventually(t, "the server to give up", func() bool { return b.server.Stderr.Contains("could not be saved yet") })
	proxy.Mend()
	b.server.Wait()

	b = b.replica(nil)
	testbed.Eventually(t, "the credentials", func() bool { return b.credential(started.Get("deployment.id")) == "only-copy" })
}
