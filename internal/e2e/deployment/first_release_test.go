package deployment_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
	"github.com/gatehouse/gatehouse/internal/vault"
)

func (b *bed) credential(id string) string {
	b.t.Helper()
	return b.MustCall(b.t, "DeploymentService/GetCredentials", byID, id).Get("credentials.key")
}

// The first release's frozen installation gets unfinished work: a build that was running under a
// lease that a wrong clock dated a day ahead, one behind it, and an import that was not yet checked.
func TestTheFirstReleasesUnfinishedWorkIsCarriedOver(t *testing.T) {
	t.Parallel()
	testbed.EachEmptyDatabase(t, func(t *testing.T, settings db.Settings) {
		const running, queued = "0194b0c2-7a10-7c3e-9b55-0000000000b1", "0194b0c2-7a10-7c3e-9b55-0000000000b2"
		raw := openFirstRelease(t, settings)
		for position, id := range []string{running, queued} {
			_, err := raw.Exec(`INSERT INTO builds (id, deployment, owner_subject, owner_issuer, turn, operation, module,
				module_version, state, lease_until, created_at) SELECT $1, id, owner_subject, owner_issuer, $2, 'apply', module,
				module_version, $3, $4, 1 FROM deployments WHERE module = 'static-site' AND state = 2`,
				id, position, 2-position, int64(db.Now())+86400_000000)
			testbed.Check(t, err)
		}
		_, err := raw.Exec("INSERT INTO imports (deployment, lease_until, expires_at) VALUES ($1, $2, $2)", absent,
			int64(db.MaxTime))
		testbed.Check(t, err)
		testbed.Check(t, raw.Close())

		database := testbed.Open(t, settings)
		var keys vault.Settings
		if key := testbed.EnvFor(settings)["GATEHOUSE_SECRET_KEYS"]; key != "" {
			keys.SecretKeys = []string{key}
		}
		secrets, err := vault.Open(t.Context(), database, settings, keys)
		testbed.Check(t, err)
		testbed.Check(t, secrets.Put(t.Context(), database, queued, "order",
			[]byte(`{"config":{"title":"Carried"},"params":null}`)))
		testbed.Check(t, secrets.Put(t.Context(), database, absent, "bundle", []byte("{}")))

		b := newBed(t, settings, testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "0"})
		b.ends(testbed.Reply{Status: 200, Body: `{"build": {"id": "` + running + `"}}`}, "FAILED", "stopped answering")
		build, _ := b.WaitForBuild(t, queued)
		page, _ := os.ReadFile(filepath.Join(settings.DataDir, "sites", build.GetDeploymentId(), "index.html"))
		contains(t, string(page), "Carried")
		equal(t, b.get(build.GetDeploymentId(), "revision")+b.get(build.GetDeploymentId(), "appliedRevision"), "11")
		equal(t, b.count("deployments WHERE module = 'keeper' AND applied_revision = 1 AND (state = 2 OR resume_state = 2)"), 2)
		equal(t, b.count("revisions"), 3)
		testbed.Eventually(t, "the import's verdict",
			func() bool { return b.count("imports WHERE verdict LIKE '%format%'") == 1 })
	})
}

// In the first release a suspension hid a failure, and a failed destroy left automatic updates on.
func TestTheFirstReleasesFailuresAreNotForgotten(t *testing.T) {
	t.Parallel()
	testbed.EachEmptyDatabase(t, func(t *testing.T, settings db.Settings) {
		raw := openFirstRelease(t, settings)
		_, err := raw.Exec(`INSERT INTO builds (id, deployment, owner_subject, owner_issuer, turn, operation, module, module_version,
			state, created_at, started_at, finished_at) SELECT $1, id, owner_subject, owner_issuer, 0, 'destroy', module,
			module_version, 4, 1, 1, $2 FROM deployments WHERE state = 3`, absent, int64(db.MaxTime))
		testbed.Check(t, err)
		_, err = raw.Exec("UPDATE deployments SET auto_update = TRUE, last_build = CASE state WHEN 3 THEN $1 ELSE last_build END", absent)
		testbed.Check(t, err)
		testbed.Check(t, raw.Close())

		b := &bed{t: t, db: testbed.Open(t, settings)}
		equal(t, b.count("deployments WHERE state = 3 AND resume_state = 4 AND NOT auto_update"), 1)
		equal(t, b.count("deployments WHERE state = 2 AND auto_update AND applied_revision = 1"), 2)
	})
}

// openFirstRelease restores the frozen installation, and opens its database without migrating it.
func openFirstRelease(t *testing.T, settings db.Settings) *sql.DB {
	t.Helper()
	folder, driver, address := "sqlite", "sqlite", filepath.Join(settings.DataDir, "gatehouse.db")
	if settings.Postgres() {
		folder, driver, address = "postgres", "pgx", settings.DatabaseURL
	}
	frozen := testbed.Root("internal/e2e/formats/testdata/v1", folder)
	testbed.Check(t, os.CopyFS(settings.DataDir, os.DirFS(filepath.Join(frozen, "data"))))
	raw, err := sql.Open(driver, address)
	testbed.Check(t, err)
	if settings.Postgres() {
		dump, err := os.ReadFile(filepath.Join(frozen, "dump.sql"))
		testbed.Check(t, err)
		_, err = raw.Exec(string(dump) + "; RESET search_path")
		testbed.Check(t, err)
	}
	return raw
}
