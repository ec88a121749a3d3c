//go:build ops

package deployment_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

const (
	updateDeployment  = "DeploymentService/UpdateDeployment"
	upgradeDeployment = "DeploymentService/UpgradeDeployment"
)

func TestABusyOwnerHoldsUpNobodyElsesBackupsOrUpdates(t *testing.T) {
	t.Parallel()
	for _, slow := range []string{"redeploy", "backup"} {
		t.Run(slow, func(t *testing.T) {
			t.Parallel()
			b := newBed(t, testbed.SQLite(t), nil)
			manifest := strings.Replace(scheduledManifest, slow+": [./run, "+slow+"]",
				slow+`: [sh, -c, "! grep -q alice || sleep 600"]`, 1)
			b.installDefault("2.0.0", manifest)
			var busy []string
			for range 21 {
				busy = append(busy, b.deployWithUpdates())
			}
			bob := b.as("bob")
			other := bob.deployWithUpdates()
			for _, id := range busy[:3] {
				if slow == "redeploy" {
					b.act(id, slow)
				}
			}
			b.exec("UPDATE jobs SET due_at = 1 WHERE pool = 'schedules' AND subject NOT LIKE $1", other+"%")
			testbed.Eventually(t, "the queue to fill", func() bool { return b.count("builds WHERE state = 1") >= 16 })

			b.exec("UPDATE jobs SET due_at = 2 WHERE subject LIKE $1", other+"/%")
			testbed.Eventually(t, "the other owner's backup",
				func() bool { return strings.HasSuffix(b.history(other), "backup 2.0.0 ok,") })
			b.installDefault("3.0.0", manifest)
			bob.awaitField(other, "appliedRevision", "2")
		})
	}
}

func TestOneOwnerOrCanceledBuildsPauseNoRollout(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	follower := b.as("dana").deploy("{}")
	own := []string{b.deploy("{}"), b.deploy("{}"), b.deploy("{}")}
	canceled := map[string]string{"bob": b.as("bob").deploy("{}"), "cy": b.as("cy").deploy("{}")}
	b.installDefault("2.0.0", appManifest)
	b.script("apply", "exit 1")
	for _, id := range own {
		b.ends(b.Call(t, upgradeDeployment, byID, id), "FAILED", "")
	}
	for owner, id := range canceled {
		b.script("apply", "echo >started."+owner+"; await never")
		started := b.as(owner).MustCall(t, upgradeDeployment, byID, id)
		b.read("started." + owner)
		b.as(owner).cancel(started)
		b.as(owner).ends(started, "CANCELED", "")
	}
	b.script("apply", "")
	b.as("dana").MustCall(t, updateDeployment, `{"deploymentId": %q, "autoUpdate": true}`, follower)
	b.as("dana").awaitField(follower, "appliedRevision", "2")
}

func TestAModuleWhoseChecksHangLeavesSlotsForTheOthers(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), testbed.Env{"GATEHOUSE_HEALTH_CONCURRENCY": "4"})
	b.install("other/1.0.0", strings.Replace(checkedManifest, "[./run, status]", `["true"]`, 1))
	b.installDefault("2.0.0", checkedManifest)
	b.script("status", "await never")
	for i := range 8 {
		b.as(fmt.Sprint("owner", i)).deploy("{}")
	}
	const hanging = "jobs WHERE pool = 'health' AND state = 'running' AND needs LIKE 'app/%'"
	testbed.Eventually(t, "the checks to hang", func() bool { return b.count(hanging) >= 3 })
	other := b.MustCall(t, submit, `{"name": "other", "module": "other"}`).Get("deployment.id")
	b.awaitField(other, "health.state", "HEALTH_STATE_HEALTHY")
	equal(t, b.count(hanging), 3)
}

// The interval is so long that only the two first checks can give the state.
func TestHealthShowsSoonAndGoesOnAfterAFailedBuild(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	b.installDefault("2.0.0", strings.Replace(checkedManifest, "100ms", "100h", 1))
	id := b.deploy("{}")
	b.script("redeploy", "exit 1")
	b.ends(b.act(id, "redeploy"), "FAILED", "")
	b.awaitField(id, "health.state", "HEALTH_STATE_HEALTHY")
	equal(t, b.state(id), "FAILED")
}

func TestAnUpdateThatCanNeverBeStoredHasOneInvalidEvent(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	var hosts []string
	for i := range 101 {
		hosts = append(hosts, fmt.Sprint("host", i))
	}
	id := b.deploy(`{"hosts": ` + quote(hosts) + `}`)
	b.MustCall(t, updateDeployment, `{"deploymentId": %q, "autoUpdate": true}`, id)
	b.installDefault("2.0.0", strings.Replace(appManifest, "  properties:\n",
		"  properties:\n    hosts: {type: array, items: {type: string, x-unique: hostname}}\n", 1))
	equal(t, b.eventDetails("automatic_update", "version", 1), "2.0.0")
	event := b.events("automatic_update")[0]
	equal(t, event.Result+" "+event.Reason, "invalid config: max_unique_values")
	equal(t, b.count("deployments WHERE examined_version = '2.0.0' AND module_version = '1.0.0'"), 1)
}

func TestAnUpdateWaitsForItsWindow(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		id, anyTime := b.deployWithUpdates(), b.deployWithUpdates()
		set := func(window string) testbed.Reply {
			return b.Call(t, updateDeployment, `{"deploymentId": %q, "updateWindow": %s}`, id, window)
		}
		zone, err := time.LoadLocation("Asia/Kathmandu")
		testbed.Check(t, err)
		from := func(offset time.Duration) string {
			opens := time.Now().Add(offset).In(zone)
			return fmt.Sprintf(`{"days": [%q], "start": %q, "hours": 2, "timeZone": %q}`, opens.Weekday(),
				opens.Format("15:04"), zone)
		}
		closed := set(from(time.Hour)).Expect(t, "ok").Get("deployment.updateWindow")
		equal(t, set(`{"days": ["SAMSTAG"], "start": "25:00", "hours": 25, "timeZone": "../Amsterdam"}`).Get("message"),
			"updateWindow.days: day_of_week; updateWindow.start: time_of_day; updateWindow.hours: hours_of_day; "+
				"updateWindow.timeZone: time_zone")
		equal(t, b.get(id, "updateWindow"), closed)

		b.installDefault("2.0.0", appManifest)
		b.awaitField(anyTime, "appliedRevision", "2")
		equal(t, b.history(id), "apply 1.0.0 ok,")

		// One that was queued inside the window doesn't start after it.
		b.script("backup", "echo >backing-up; await closed")
		set(from(-time.Hour))
		b.read("backing-up")
		set(from(time.Hour))
		b.write("closed", "")
		b.awaitIdle()
		equal(t, b.history(id), "apply 1.0.0 ok, backup 1.0.0 ok, apply 2.0.0 failed,")

		equal(t, set("{}").Get("deployment.updateWindow"), "")
		b.awaitField(id, "appliedRevision", "3")
	})
}

func TestAnUpdateBacksUpItsLinksFirst(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	const user = "needs: {db: {module: app}}\noperations: {apply: ['true'], destroy: ['true']}"
	b.install("user/1.0.0", user)
	b.installDefault("2.0.0", appManifest)
	link := b.deploy("{}")
	ordered := b.MustCall(t, submit, `{"name": "user", "module": "user", "links": {"db": %q}}`, link)
	b.MustBuild(t, ordered)
	id := ordered.Get("deployment.id")
	b.MustCall(t, updateDeployment, `{"deploymentId": %q, "autoUpdate": true}`, id)

	b.script("backup", "exit 1")
	b.install("user/2.0.0", user)
	testbed.Eventually(t, "the backup to fail",
		func() bool { return b.history(link) == "apply 2.0.0 ok, backup 2.0.0 failed," })
	b.script("backup", "")
	equal(t, b.get(id, "revision"), "1")

	b.exec("UPDATE builds SET finished_at = finished_at - 3600000000 WHERE operation = 'backup'")
	b.awaitField(id, "appliedRevision", "2")
	equal(t, b.history(link), "apply 2.0.0 ok, backup 2.0.0 failed, backup 2.0.0 ok,")
}

func TestEachDayHasAUsageEventThatCrowdsOutNoHistory(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		b.installDefault("2.0.0", strings.Replace(checkedManifest, "maximum: 65535", "maximum: 65535, x-billable: true", 1))
		b.replica(nil)
		b.script("status", `echo >>checks; [ "$(wc -l <checks)" = 1 ] && n=70 || n=10; result "{\"usage\": {\"diskBytes\": $n}}"`)
		id := b.deploy(`{"port": 3}`)
		b.awaitField(id, "health.state", "HEALTH_STATE_HEALTHY")
		b.MustBuild(t, b.act(id, "suspend"))
		b.exec("UPDATE usage_days SET day = day - 1")

		equal(t, b.eventDetails("usage_recorded", "peak.diskBytes", 1), "70")
		details := b.events("usage_recorded")[0].Details.Map()
		var checks float64
		_, err := fmt.Sscan(details["checks"], &checks)
		testbed.Check(t, err)
		equal(t, details["mean.diskBytes"], fmt.Sprint((60+10*checks)/checks))
		equal(t, details["state"]+" "+details["billable.port"], "suspended 3")
		lacks(t, b.MustCall(t, "AuditService/ListDeploymentEvents", byID, id).Body, "usage_recorded")

		usage := b.MustCall(t, "AuditService/GetUsage",
			`{"deploymentId": %q, "since": "2020-01-01T00:00:00Z", "until": "2100-01-01T00:00:00Z"}`, id)
		equal(t, usage.Get("days.0.day")+" "+usage.Get("days.0.peak"), details["day"]+` {"diskBytes":70}`)
		equal(t, usage.Get("lines.0.item")+usage.Get("lines.0.value")+" "+usage.Get("lines.1.item"), "billable.port3 running")
		equal(t, len(b.events("usage_recorded")), 1)
	})
}

func TestATransferBillsTheBuyerForNothingOfTheSellers(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		b.installDefault("2.0.0", checkedManifest)
		b.script("status", `result '{"usage": {"diskBytes": 70}}'`)
		id := b.deploy("{}")
		b.awaitField(id, "health.state", "HEALTH_STATE_HEALTHY")
		b.MustBuild(t, b.act(id, "suspend"))
		b.transfer(id, "bob").Expect(t, "ok")
		equal(t, b.eventDetails("usage_recorded", "peak.diskBytes", 1), "70")
		equal(t, b.events("usage_recorded")[0].Owner, "alice")

		// The seller's last event was written while the transfer was under way.
		usage := b.as("bob").MustCall(t, "AuditService/GetUsage",
			`{"deploymentId": %q, "since": "2020-01-01T00:00:00Z", "until": "2100-01-01T00:00:00Z"}`, id)
		equal(t, usage.Get("days.0")+usage.Get("lines.0.item")+usage.Get("lines.1"), "suspended")
	})
}

func TestInventedUsageRaisesAnAlarmAndReachesNoEvent(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	b.deploy("{}")
	b.exec(`UPDATE usage_days SET day = day - 1, figures = '{"diskBytes": {"checks": 1, "sum": 9, "peak": 9}}'`)
	equal(t, b.eventDetails("usage_recorded", "peak.diskBytes", 1), "")
	equal(t, b.eventDetails("audit_alarm", "cause", 1), "deployment_forged")
}

func TestADeletedDeploymentGetsNoMoreUsageEvents(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	id := b.deploy("{}")
	b.MustBuild(t, b.delete(id))
	b.exec("INSERT INTO usage_days (deployment, day) VALUES ($1, 0)", id) // as a backup from before the delete has it
	testbed.Eventually(t, "the day's removal", func() bool { return b.count("usage_days") == 0 })
	equal(t, len(b.events("usage_recorded")), 0)
}

func TestAStaleFormNeitherTransfersNorUpgrades(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	id := b.deploy(`{"password": "secret"}`)
	equal(t, b.MustCall(t, "DeploymentService/GetDeployment", `{"deploymentId": %q, "withStoredSecrets": true}`, id).
		Get("deployment.storedSecrets"), `["/password"]`)
	b.installDefault("3.0.0", appManifest)
	b.Call(t, upgradeDeployment, `{"deploymentId": %q, "expectedVersion": "2.0.0"}`, id).Expect(t, "aborted")
	b.Call(t, submit, `{"deploymentId": %q, "name": "app", "module": "app", "upgrade": true, "expectedVersion": "2.0.0"}`, id).
		Expect(t, "aborted")
	b.as(testbed.Admin).Call(t, "DeploymentService/TransferDeployment",
		`{"deploymentId": %q, "owner": {"subject": "cy"}, "expectedOwner": {"subject": "bob"}, "includeSecrets": true}`, id).
		Expect(t, "aborted")
	b.MustBuild(t, b.Call(t, upgradeDeployment, `{"deploymentId": %q, "expectedVersion": "3.0.0"}`, id))
}

func TestBuildsAreFilteredByStateAndOperation(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		id := b.deploy("{}")
		b.MustBuild(t, b.act(id, "backup"))
		b.script("backup", "exit 1")
		failed := b.act(id, "backup")
		b.ends(failed, "FAILED", "")
		b.as("bob").deploy("{}")
		for _, caller := range []*bed{b, b.as(testbed.Admin)} {
			for _, scope := range []string{"", `"deploymentId": "` + id + `", `} {
				list := func(filter string) testbed.Reply {
					return caller.MustCall(t, "BuildService/ListBuilds", "{"+scope+filter+"}")
				}
				equal(t, list(`"operation": "backup"`).Get("builds.#"), "2")
				found := list(`"operation": "backup", "state": "BUILD_STATE_FAILED"`)
				equal(t, found.Get("builds.#")+found.Get("builds.0.id"), "1"+failed.Get("build.id"))
			}
		}
	})
}
