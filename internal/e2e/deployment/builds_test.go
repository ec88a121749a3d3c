package deployment_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/clients/go/gatehousev1/gatehousev1connect"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// hang starts a child and a grandchild, notes the three ids, and waits for ever.
const hang = `sh -c 'sleep 600 & echo $PPID $$ $! >pids; wait' & wait`

// watch returns a function that receives from a build's stream until there is some log.
func (b *bed) watch(started testbed.Reply, offset uint32) func() *pb.WatchBuildResponse {
	stream, err := gatehousev1connect.NewBuildServiceClient(b.Connect()).WatchBuild(b.t.Context(),
		&pb.WatchBuildRequest{BuildId: started.Get("build.id"), Offset: offset})
	testbed.Check(b.t, err)
	b.t.Cleanup(func() { stream.Close() })
	return func() *pb.WatchBuildResponse {
		for {
			message, err := stream.Receive()
			if testbed.Check(b.t, err); message.GetLog() != "" {
				return message
			}
		}
	}
}

func TestQueuedBuildsAreJudgedByWhatIsAheadOfThem(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		b.script("apply", `await go; grep -o '"port":[0-9]' apply.input | head -n 1`)
		b.script("suspend", "exit 1")
		first := b.submit("", `{"port": 1}`)
		id := first.Get("deployment.id")
		second, third := b.submit(id, `{"port": 2}`), b.submit(id, `{"port": 3}`)
		b.act(id, "resume").Expect(t, "failed_precondition")
		dropped, suspend, resume := b.act(id, "restore"), b.act(id, "suspend"), b.act(id, "resume")
		equal(t, b.cancel(dropped).Get("build.state"), "BUILD_STATE_CANCELED")
		equal(t, b.state(id), "PENDING")

		b.write("go", "")
		equal(t, b.MustBuild(t, first)+b.MustBuild(t, second)+b.MustBuild(t, third), "\"port\":1\n\"port\":2\n\"port\":3\n")
		b.ends(suspend, "FAILED", "exit status 1")
		b.ends(resume, "FAILED", "no longer fits")
		equal(t, b.state(id), "ACTIVE")
		equal(t, b.event(b.cancel(first).Expect(t, "failed_precondition")), "cancel_build error")
	})
}

func TestTheQueueIsDurableAndBounded(t *testing.T) {
	eachBed(t, testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "0"}, func(t *testing.T, b *bed) {
		full := b.submit("", "{}").Get("deployment.id")
		for range 31 {
			b.act(full, "backup").Expect(t, "ok")
		}
		b.act(full, "backup").Expect(t, "resource_exhausted")
		b.act(full, "suspend").Expect(t, "ok")
		b.cancel(b.delete(full).Expect(t, "ok")).Expect(t, "ok")
		equal(t, b.state(full), "PENDING")
		b.exec("DELETE FROM deployments")
		b.exec("DELETE FROM jobs")

		never := b.submit("", "{}")
		b.cancel(never).Expect(t, "ok")
		equal(t, b.state(never.Get("deployment.id")), "FAILED")

		b.script("apply", "await go")
		builds := []testbed.Reply{b.as("ann").submit("", "{}"), b.as("bob").submit("", "{}"), b.as("cy").submit("", "{}")}
		b.server.Stop(syscall.SIGKILL)
		b = b.replica(testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "2"})
		testbed.Eventually(t, "two builds", func() bool { return b.count("builds WHERE started_at > 0") >= 2 })
		b.write("go", "")
		for _, build := range builds {
			b.as(testbed.Admin).MustBuild(t, build)
		}
		equal(t, b.count("builds WHERE started_at >= (SELECT min(finished_at) FROM builds WHERE started_at > 0)"), 1)
	})
}

func TestOnlyTheLastHundredBuildsAreKept(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		const keyed = `{"name": "a", "module": "app", "idempotencyKey": "k"}`
		b.script("apply", `echo logged; result '{"state": "kept"}'`)
		b.script("backup", "await go; echo slow")
		neighbour, first := b.submit("", "{}"), b.Call(t, submit, keyed)
		b.MustBuild(t, neighbour)
		b.MustBuild(t, first)
		id := first.Get("deployment.id")
		slow := b.act(id, "backup")
		b.read("backup.input")
		for range 99 {
			b.cancel(b.act(id, "redeploy")).Expect(t, "ok")
		}
		equal(t, b.MustBuild(t, first), "logged\n")
		b.cancel(b.act(id, "redeploy")).Expect(t, "ok")
		b.server.As(testbed.Admin).Call(t, "BuildService/GetBuild", `{"buildId": %q}`, first.Get("build.id")).
			Expect(t, "not_found")
		equal(t, b.count("build_logs WHERE build = $1", first.Get("build.id"))+b.count("secrets WHERE holder = $1",
			first.Get("build.id")), 0)

		// The oldest by its id is the last to end.
		b.write("go", "")
		b.MustBuild(t, slow)
		b.MustBuild(t, b.act(id, "restore"))
		equal(t, b.MustBuild(t, slow)+b.MustBuild(t, neighbour)+b.input("restore", "state"), "slow\nlogged\nkept")

		repeat := b.MustCall(t, submit, keyed)
		equal(t, repeat.Get("deployment")+repeat.Get("build.id"), quote(map[string]string{"id": id})+first.Get("build.id"))
		equal(t, b.count("builds WHERE deployment = $1", id), 100)
		equal(t, b.count("deployments"), 2)
	})
}

func TestCancelAndTimeoutEndTheWholeGroupAndKeepState(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		b.script("apply", `trap 'result "{\"state\": \"saved on the way out\"}"; exit 0' TERM; `+hang)
		started := b.submit("", "{}")
		id := started.Get("deployment.id")
		b.read("pids")
		equal(t, b.event(b.cancel(started)), "cancel_build success")
		b.ends(started, "CANCELED", "")
		b.gone("pids")
		equal(t, b.state(id), "FAILED")

		b.script("redeploy", "sleep 600 & echo $! >left-behind")
		b.MustBuild(t, b.act(id, "redeploy"))
		equal(t, b.input("redeploy", "state"), "saved on the way out")
		b.gone("left-behind")

		b.install("hasty/1.0.0", appManifest+"timeout: 200ms")
		testbed.Eventually(t, "the module", func() bool {
			started = b.Call(t, submit, `{"name": "a", "module": "hasty"}`)
			return started.Code() == "ok"
		})
		b.ends(started, "FAILED", "timed out")
	})
}

func TestABrokenModuleFailsOnlyItsOwnBuild(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		b.script("apply", `result '{"state": {"serial": 1}, "outputs": {"url": "u"}}'`)
		id := b.deploy("{}")
		for _, c := range []struct{ script, failure, serial string }{
			{`result '{"state": {"serial'`, "not a JSON object", "1"},
			{`result '{"state": {"serial": 2}}'; exit 1`, "exit status 1", "2"},
			{`result '{"state": {"serial": 3}, "outputs": 7}'`, "must be an object", "3"},
			{`result '{"state": {"serial": 4}}'; kill -KILL 0`, "signal: killed", "4"},
		} {
			b.script("redeploy", c.script)
			b.ends(b.act(id, "redeploy"), "FAILED", c.failure)
			b.script("restore", "")
			b.MustBuild(t, b.act(id, "restore"))
			equal(t, b.input("restore", "state.serial")+b.get(id, "outputs.url"), c.serial+"u")
		}

		b.script("backup", "echo; yes €€ | head -n 149796")
		equal(t, b.MustBuild(t, b.act(id, "backup")), "\n"+strings.Repeat("€€\n", 149796))
		b.script("backup", "echo first; yes €€ | head -n 500000; echo last")
		log := b.MustBuild(t, b.act(id, "backup"))
		equal(t, len(log) < 1<<20+100 && strings.HasPrefix(log, "first\n") && strings.HasSuffix(log, "last\n"), true)
		contains(t, log, "bytes left out")
		lacks(t, log, string(utf8.RuneError))
	})
}

func TestAnEndlessFloodIsStopped(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	b.script("apply", "yes")
	flood := b.submit("", "{}")
	b.DeploySite(t, "Unharmed")
	b.ends(flood, "FAILED", "printed more than 32 MiB")
	b.script("apply", "head -c 33554432 /dev/zero")
	b.deploy("{}")
}

func TestShutdownWaitsAndThenInterrupts(t *testing.T) {
	eachBed(t, testbed.Env{"GATEHOUSE_BUILD_GRACE": "1h"}, func(t *testing.T, b *bed) {
		b.script("apply", "await go")
		graced := b.submit("", "{}")
		id := graced.Get("deployment.id")
		b.read("apply.input")
		b.server.Signal(syscall.SIGTERM)
		testbed.Eventually(t, "the shutdown", func() bool { return b.server.Stderr.Contains("shutting down") })
		b.write("go", "")
		equal(t, b.server.Wait(), 0)

		b = b.replica(testbed.Env{"GATEHOUSE_BUILD_GRACE": "0s"})
		b.MustBuild(t, graced)
		b.script("redeploy", `trap 'result "{\"state\": 7}"; exit 1' TERM; `+hang)
		interrupted := b.act(id, "redeploy")
		b.read("pids")
		equal(t, b.server.Stop(syscall.SIGTERM), 0)
		b.gone("pids")

		b = b.replica(nil)
		b.ends(interrupted, "FAILED", "shut down")
		b.MustBuild(t, b.submit(id, "{}"))
		equal(t, b.input("apply", "state"), "7")
	})
}

func TestReplicasShareBuilds(t *testing.T) {
	t.Parallel()
	runner := newBed(t, testbed.PostgreSQL(t), nil)
	other := runner.replica(testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "0"})

	runner.script("apply", "echo één; await go; echo two; "+hang)
	started := other.submit("", "{}")
	next := other.watch(started, 0)
	first := next()
	equal(t, first.GetLog(), "één\n")
	runner.write("go", "")
	equal(t, next().GetLog(), "two\n")
	equal(t, other.watch(started, first.GetNextOffset())().GetLog(), "two\n")
	equal(t, other.watch(started, 1)().GetLog(), "én\ntwo\n")
	runner.read("pids")
	other.cancel(started).Expect(t, "ok")
	other.ends(started, "CANCELED", "")
	runner.gone("pids")

	both := []*bed{runner, runner.replica(nil)}
	runner.script("redeploy", "mkdir lock || exit 1; sleep 0.05; rmdir lock")
	var builds []testbed.Reply
	for i := range 12 {
		builds = append(builds, both[i%2].act(started.Get("deployment.id"), "redeploy"))
	}
	for _, build := range builds {
		other.MustBuild(t, build)
	}
	equal(t, runner.count("builds a, builds b WHERE a.id < b.id AND a.started_at < b.finished_at AND b.started_at < a.finished_at"), 0)
}

func TestBuildsRunAfterAnUpgradeHasRemovedTheBinary(t *testing.T) {
	if t.Parallel(); runtime.GOOS != "linux" {
		t.Skip("only Linux can start a program that has lost its name")
	}
	b := newBed(t, testbed.SQLite(t), testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "0"})
	old := testbed.Binary(t) + "-" + rand.Text()
	testbed.Check(t, os.Link(testbed.Binary(t), old))
	b = b.on(testbed.Serve(t, b.server.Env.With(testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "1"}), func(cmd *exec.Cmd) {
		cmd.Path = old
	}))
	testbed.Check(t, os.Remove(old))
	b.deploy("{}")
}

func TestLateWritesAreRefused(t *testing.T) {
	t.Parallel()
	frozen := newBed(t, testbed.PostgreSQL(t), nil)
	frozen.script("apply", `await go; echo late; result '{"state": "late"}'; echo >done`)
	frozen.script("redeploy", `result '{"state": "current"}'`)
	started := frozen.submit("", "{}")
	id := started.Get("deployment.id")
	frozen.read("apply.input")
	defer frozen.server.Signal(syscall.SIGCONT)
	// A server that froze inside a transaction would hold the row for a while.
	testbed.Eventually(t, "a freeze between transactions", func() bool {
		frozen.server.Signal(syscall.SIGCONT)
		frozen.server.Signal(syscall.SIGSTOP)
		testbed.Eventually(t, "the freeze", func() bool {
			return testbed.ProcessState(t, strconv.Itoa(frozen.server.PID())) == "T"
		})
		return frozen.count("(SELECT 1 FROM builds, deployments, jobs FOR UPDATE SKIP LOCKED) free") == 1
	})
	frozen.write("go", "")
	frozen.read("done")
	other := frozen.replica(nil)
	other.exec("UPDATE jobs SET lease_until = 0")
	other.ends(started, "FAILED", "stopped answering")
	other.MustBuild(t, other.act(id, "redeploy"))

	frozen.server.Signal(syscall.SIGCONT)
	testbed.Eventually(t, "the refusal", func() bool { return frozen.server.Stderr.Contains("its result was refused") })
	equal(t, other.ends(started, "FAILED", "stopped answering"), "")
	other.MustBuild(t, other.act(id, "backup"))
	equal(t, other.input("backup", "state"), "current")
}
