//go:build ops

package deployment_test

import (
	"fmt"
	"testing"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestUpdatesPauseWhileThreeOwnersAreFailedFromThem(t *testing.T) {
	eachBed(t, testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "0"}, func(t *testing.T, b *bed) {
		// One replica builds, one at a time, so exactly three fail. Both roll out.
		b.server.Env["GATEHOUSE_BUILD_CONCURRENCY"] = "1"
		awaitMetric := b.metered()
		for i := range 6 {
			b.as(fmt.Sprint("owner", i)).deployWithUpdates()
		}
		b = b.as(testbed.Admin)
		b.script("apply", "exit 1")
		b.script("backup", "await queued")
		b.installDefault("2.0.0", appManifest)
		testbed.Eventually(t, "all updates to be queued", func() bool {
			return b.count("builds WHERE module_version = '2.0.0'") == 6
		})
		b.write("queued", "")

		equal(t, b.eventDetails("updates_paused", "version", 1), "2.0.0")
		awaitMetric(`gatehouse_updates_paused{module="app"} 1`)
		b.awaitIdle()
		equal(t, b.names(`{"state": "DEPLOYMENT_STATE_FAILED", "moduleVersion": "2.0.0"}`), "app app app")
		equal(t, b.names(`{"state": "DEPLOYMENT_STATE_ACTIVE", "moduleVersion": "1.0.0"}`), "app app app")

		b.script("apply", "")
		mended := b.MustCall(t, listDeployments, `{"state": "DEPLOYMENT_STATE_FAILED"}`).Get("deployments.0.id")
		b.MustBuild(t, b.act(mended, "redeploy"))
		testbed.Eventually(t, "the rest to move", func() bool {
			return b.names(`{"state": "DEPLOYMENT_STATE_ACTIVE", "moduleVersion": "2.0.0"}`) == "app app app app"
		})
		awaitMetric(`gatehouse_updates_paused{module="app"} 0`)
		equal(t, b.eventDetails("updates_resumed", "version", 1)+" "+b.eventDetails("updates_paused", "module", 1), "2.0.0 app")
	})
}
