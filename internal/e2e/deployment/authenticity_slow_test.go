//go:build ops

package deployment_test

import (
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func (b *bed) awaitAlarm(id string) {
	b.t.Helper()
	testbed.Eventually(b.t, "an alarm", func() bool {
		return b.count("audit_events WHERE action = 'audit_alarm' AND details LIKE $1", "%"+id+"%") > 0
	})
}

func TestAnOwnerWhoWasWrittenIntoTheDatabaseGetsNoSecret(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		b.withPasswords()
		admin, mallory, id := b.as(testbed.Admin), b.as("mallory"), b.submit("", "{}").Get("deployment.id")
		b.awaitIdle()
		b.exec("UPDATE deployments SET owner_subject = 'mallory'")
		mallory.call("GetCredentials", id, "").Expect(t, "permission_denied")
		admin.call("GetCredentials", id, "").Expect(t, "internal")
		b.awaitAlarm(id)

		b.exec("UPDATE deployments SET owner_subject = 'alice'")
		equal(t, admin.password(id), "first")

		// Even a record that staff accept opens nothing that was sealed for someone else.
		b.exec("UPDATE deployments SET owner_subject = 'mallory', delete_at = 1")
		admin.call("HoldDeployment", id, `"reason": "looked at"`).Expect(t, "internal")
		admin.call("HoldDeployment", id, `"reason": "looked at", "acceptRecord": true`).Expect(t, "ok")
		admin.call("ReleaseDeployment", id, "").Expect(t, "ok")
		admin.call("GetCredentials", id, "").Expect(t, "internal")
		b.MustBuild(t, b.transfer(id, "alice"))
		equal(t, b.state(id), "ACTIVE")
		contains(t, b.password(id), "rotated")
	})
}

func TestAnEarlierReleasesSecretsAreSealedForTheirOwners(t *testing.T) {
	t.Parallel()
	testbed.EachEmptyDatabase(t, func(t *testing.T, settings db.Settings) {
		testbed.Check(t, openFirstRelease(t, settings).Close())
		b := newBed(t, settings, testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "0"}).as(testbed.Admin)
		equal(t, b.count("secrets WHERE owner = '' AND name IN ('config', 'shown-config', 'state', 'credentials')"), 0)
		var id string
		testbed.Check(t, b.db.Get(t.Context(), &id, "SELECT min(holder) FROM secrets WHERE name = 'credentials'"))
		contains(t, b.call("GetCredentials", id, "").Expect(t, "ok").Get("credentials"), `":`)
		equal(t, len(b.events("audit_alarm")), 0)

		b.exec("UPDATE deployments SET owner_subject = 'mallory', mac = '' WHERE id = $1", id)
		b.replica(nil).as("mallory").call("GetCredentials", id, "").Expect(t, "permission_denied")
		b.awaitAlarm(id)
	})
}
