//go:build ops

package deployment_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestACommandDiesWithItsServer(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		b.script("apply", `trap '' TERM; dirname "$GATEHOUSE_OUTPUT" >scratch; result '{"state": "so far"}'; `+hang)
		started := b.submit("", "{}")
		id := started.Get("deployment.id")
		b.read("pids")
		testbed.Eventually(t, "a checkpoint", func() bool { return b.count("secrets WHERE name = 'state'") == 1 })
		b.server.Stop(syscall.SIGKILL)
		b.gone("pids")
		testbed.Eventually(t, "the scratch folder to go",
			func() bool { _, err := os.Stat(b.read("scratch")); return err != nil })

		b = b.replica(nil)
		queued := b.act(id, "redeploy")
		b.exec("UPDATE jobs SET lease_until = lease_until - 50000000")
		b.ends(started, "FAILED", "stopped answering")
		b.MustBuild(t, queued)
		equal(t, b.input("redeploy", "state")+b.state(id), "so farACTIVE")
	})
}
