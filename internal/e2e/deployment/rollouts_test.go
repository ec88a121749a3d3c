package deployment_test

import (
	"strings"
	"testing"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

func (b *bed) deployWithUpdates() string {
	id := b.deploy("{}")
	b.MustCall(b.t, "DeploymentService/UpdateDeployment", `{"deploymentId": %q, "autoUpdate": true}`, id)
	return id
}

// history returns a deployment's builds as "operation version state", oldest first.
func (b *bed) history(id string) string {
	var builds []string
	testbed.Check(b.t, b.db.Select(b.t.Context(), &builds,
		"SELECT operation || ' ' || module_version || ' ' || state FROM builds WHERE deployment = $1 ORDER BY created_at, turn", id))
	return strings.NewReplacer(" 3,", " ok,", " 4,", " failed,").Replace(strings.Join(builds, ", ") + ",")
}

func TestUpdatesFollowTheDefaultAndWaitForABackup(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		id := b.deployWithUpdates()
		b.script("backup", "exit 1")
		b.writeModuleFile("default", "9.9.9\n")
		b.install("app/2.0.0", appManifest)
		b.install("app/3.0.0", appManifest)
		testbed.Eventually(t, "the wrong default to be refused", func() bool {
			return strings.Contains(b.Call(t, "CatalogService/GetModule", `{"name": "app"}`).Body,
				"app/default names the version 9.9.9")
		})
		b.submit("", "{}").Expect(t, "failed_precondition")

		b.writeModuleFile("default", "2.0.0\n")
		const withoutBackup = "apply 1.0.0 ok, backup 1.0.0 failed, apply 2.0.0 failed,"
		testbed.Eventually(t, "the backup to fail", func() bool { return b.history(id) == withoutBackup })
		equal(t, b.state(id)+b.get(id, "moduleVersion"), "ACTIVE1.0.0")

		b.script("backup", "")
		b.MustBuild(t, b.act(id, "backup"))
		b.awaitField(id, "appliedRevision", "3")
		equal(t, b.history(id), withoutBackup+" backup 1.0.0 ok, backup 1.0.0 ok, apply 2.0.0 ok,")
	})
}

func TestNewDeploymentsThatFailPauseNothing(t *testing.T) {
	t.Parallel()
	b := newBed(t, testbed.SQLite(t), nil)
	id := b.deploy("{}")
	b.installDefault("2.0.0", appManifest)
	b.script("apply", "exit 1")
	for range 3 {
		b.ends(b.submit("", "{}"), "FAILED", "")
	}
	b.script("apply", "")
	b.MustCall(t, "DeploymentService/UpdateDeployment", `{"deploymentId": %q, "autoUpdate": true}`, id)
	b.awaitField(id, "appliedRevision", "2")
}

func TestACanaryThatWasRolledBackStillGetsAFixOfItsOldVersion(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		id, admin := b.deployWithUpdates(), b.as(testbed.Admin)
		b.writeModuleFile("default", "1.0.0")
		b.install("app/1.0.1", appManifest)
		b.install("app/2.0.0", appManifest)
		testbed.Eventually(t, "the version", func() bool {
			return b.Call(t, "CatalogService/GetModule", `{"name": "app", "version": "2.0.0"}`).Code() == "ok"
		})
		b.MustBuild(t, admin.Call(t, "DeploymentService/UpgradeDeployment",
			`{"deploymentId": %q, "moduleVersion": "2.0.0"}`, id))
		b.MustBuild(t, admin.Call(t, "DeploymentService/RollbackDeployment", `{"deploymentId": %q, "revision": 1}`, id))
		b.writeModuleFile("default", "1.0.1")
		b.awaitField(id, "appliedRevision", "4")
		equal(t, b.get(id, "moduleVersion"), "1.0.1")
	})
}
