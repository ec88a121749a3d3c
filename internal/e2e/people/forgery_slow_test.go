//go:build ops

package people_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

const installationFile = "installation.txt"

var signature = regexp.MustCompile(`,"mac":"[^"]*"`)

func tombstoneLine(kind, id string) string {
	return fmt.Sprintf(`{"kind":%q,"id":%q,"at":"2999-01-01T00:00:00Z"}`+"\n", kind, id)
}

func mallorysLine(id string) string {
	return fmt.Sprintf(`{"personId":%q,"subject":%q,"issuer":%q}`+"\n", id, "mallory", testbed.Issuer)
}

func (s *site) appendTo(file, lines string) {
	s.bucket.Write(s.t, file, s.bucket.Read(s.t, file)+lines)
}

func (s *site) alarms() int { return s.count("audit_events WHERE action = 'audit_alarm'") }

// expectAlarms spares the site the last verification, which an alarm fails.
func (s *site) expectAlarms() { s.checked = true }

// stripSignatures leaves the bucket as the second release would have written it.
func (s *site) stripSignatures() {
	s.Stop(syscall.SIGTERM)
	for _, file := range []string{private.TombstonesFile, private.OwnersFile, private.ContactsFile} {
		s.bucket.Write(s.t, file, signature.ReplaceAllString(s.bucket.Read(s.t, file), ""))
	}
	s.bucket.Write(s.t, installationFile, "")
}

// backUpAsSecondRelease takes a backup that is as that release's is after its migration.
func (s *site) backUpAsSecondRelease() (restore func()) {
	var id string
	testbed.Check(s.t, s.db.Get(s.t.Context(), &id, "SELECT installation FROM private_store"))
	s.sql("UPDATE private_store SET installation = '', upgrading = TRUE")
	defer s.sql("UPDATE private_store SET installation = $1, upgrading = FALSE", id)
	return s.backUp()
}

func (s *site) wantActive(owner, deployment string) {
	s.t.Helper()
	got := s.call(owner, "ok", "DeploymentService/GetDeployment", `{"deploymentId": %q}`, deployment)
	want(s.t, "the deployment", got.Get("deployment.state")+" "+got.Get("deployment.config.title"), "DEPLOYMENT_STATE_ACTIVE Hello")
}

func TestALineThatGatehouseDidNotWriteDoesNothing(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		s.expectAlarms()
		s.run(0, "people", "import", s.file(subscriber("old")))
		ann, old, contact := s.create("ann"), s.idOf("old"), s.createContact("ann")
		site, _ := s.As("ann").DeploySite(t, "Hello")
		restoreDatabase := s.backUp()
		s.appendTo(private.TombstonesFile, tombstoneLine("deployment", site)+tombstoneLine("person", ann)+
			tombstoneLine("contact", contact)+tombstoneLine("claim", old)+tombstoneLine("withdrawal", ann))
		s.appendTo(private.OwnersFile, mallorysLine(old))

		for _, start := range []func(){s.restart, restoreDatabase} {
			start()
			s.wantActive("ann", site)
			s.call("ann", "ok", "ContactService/GetContact", `{"contactId": %q}`, contact)
			s.call("mallory", "permission_denied", "GetProfile", `{"personId": %q}`, old)
			want(t, "subscribers", len(s.subscribers()), 2)
			want(t, "alarms", s.alarms(), 1)
			s.awaitAlert("tampered with")
		}
		s.call("root for old", "ok", "ClaimLegacyAccount", `{"handle": "old", "password": "password"}`)
		s.call("ann", "ok", "ContactService/DeleteContact", `{"contactId": %q}`, contact)
		s.wantFindings("unsigned_owner "+old, "unsigned_tombstone deployment/"+site, "unsigned_tombstone person/"+ann,
			"unsigned_tombstone withdrawal/"+ann)
		s.run(0, "people", "reconcile", "--trust-database")
		s.restart()
		want(t, "alarms once the lines are gone", s.alarms(), 1)
		s.wantActive("ann", site)
	})
}

// A row that says that a deployment was erased would otherwise get a signed tombstone for it.
func TestAWriterToTheDatabaseGetsNoTombstoneSigned(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	s.expectAlarms()
	site, _ := s.As("ann").DeploySite(t, "Hello")
	s.sql("INSERT INTO erased_deployments (id, state, due) VALUES ($1, 'deleting', 0)", site)
	testbed.Eventually(t, "the sweep", func() bool { return s.count("erased_deployments WHERE state = 'deleting'") == 0 })
	for _, statement := range []string{
		"INSERT INTO erased_deployments (id, state) VALUES ($1, 'deleted') ON CONFLICT DO NOTHING",
		"DELETE FROM erased_deployments WHERE id = $1",
	} {
		s.sql(statement, site)
		s.restart()
	}
	s.wantActive("ann", site)
	want(t, "alarms", s.alarms(), 2)
}

func TestLinesOfTheSecondReleaseCount(t *testing.T) {
	t.Parallel()
	for _, restoredFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("restored before the upgrade: ", restoredFirst), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testbed.SQLite(t))
			s.create("zoella")
			withdraws := s.create("withdraws")
			s.createContact("zoella")
			site, _ := s.As("zoella").DeploySite(t, "Hello")
			s.deleteDeployment(site)
			restoreOld := s.backUpAsSecondRelease()
			s.erase("ok", "zoella")
			s.call("withdraws", "ok", "UpdateProfile", `{"personId": %q, "newsletterOptIn": false}`, withdraws)
			later, contact := s.create("later"), s.createContact("later")
			restoreCurrent := s.backUpAsSecondRelease()

			s.stripSignatures()
			if !restoredFirst {
				restoreCurrent()
				want(t, "an error at a plain upgrade", s.Stderr.Contains(`"level":"ERROR"`), false)
			}
			restoreOld()
			s.wantOnlyInEvents("zoella")
			s.call("later", "ok", "GetProfile", `{"personId": %q}`, later)
			s.call("later", "ok", "ContactService/GetContact", `{"contactId": %q}`, contact)
			want(t, "lines taken on trust", s.Stderr.Contains("taken on trust"), restoredFirst)
			for line := range strings.Lines(s.bucket.Read(t, private.TombstonesFile) + s.bucket.Read(t, private.OwnersFile)) {
				want(t, line+" is signed", signature.MatchString(line), true)
			}
		})
	}
}

// A backup from before the upgrade, with a bucket that has lost every signature, looks like a first upgrade.
func TestAnUpgradeTakesNothingWholeOnTrust(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	s.expectAlarms()
	s.run(0, "people", "import", s.file(subscriber("old")))
	ann, old := s.create("ann"), s.idOf("old")
	kept, _ := s.As("ann").DeploySite(t, "Hello")
	erased, _ := s.As("zoella").DeploySite(t, "Hello")
	restoreOld := s.backUpAsSecondRelease()
	s.deleteDeployment(erased)
	s.erase("ok", "zoella")

	s.stripSignatures()
	s.appendTo(private.TombstonesFile, tombstoneLine("deployment", kept)+tombstoneLine("person", ann))
	s.appendTo(private.OwnersFile, mallorysLine(old))
	restoreOld()
	s.wantActive("ann", kept)
	s.call("ann", "ok", "GetProfile", `{"personId": %q}`, ann)
	s.call("mallory", "permission_denied", "GetProfile", `{"personId": %q}`, old)
	want(t, "alarms", s.alarms(), 1)

	// Nothing tells the true line from the others, so the operator removes those and vouches for it.
	forged := strings.NewReplacer(tombstoneLine("deployment", kept), "", tombstoneLine("person", ann), "",
		mallorysLine(old), "")
	for _, file := range []string{private.TombstonesFile, private.OwnersFile} {
		s.bucket.Write(t, file, forged.Replace(s.bucket.Read(t, file)))
	}
	s.wantFindings("unsigned_tombstone deployment/" + erased)
	s.run(0, "people", "reconcile", "--trust-store")
	s.restart()
	s.wantOnlyInEvents("zoella")
	s.wantActive("ann", kept)
}

func TestAnotherInstallationsStoreIsRefused(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, where db.Settings) {
		theirs := newSite(t, where)
		ann := theirs.create("ann")
		open := testbed.SQLite
		if where.Postgres() {
			open = testbed.PostgreSQL // whose installations have the same keys in tests
		}
		used, fresh := newSite(t, open(t)), open(t)
		used.create("bea")
		used.Stop(syscall.SIGTERM)
		refuse := func() {
			before := theirs.holdings()
			for _, env := range []testbed.Env{used.Env, theirs.Env.With(testbed.EnvFor(fresh))} {
				env = env.With(theirs.bucket.Env()).With(testbed.Env{"GATEHOUSE_LISTEN": "127.0.0.1:0"})
				server := testbed.Spawn(t, testbed.Command(t, env, "serve"))
				testbed.Eventually(t, "the start to end", func() bool { return server.Exited() || server.Stderr.Contains("listening") })
				if !server.Exited() {
					t.Fatal("it serves another installation's people")
				}
				wantText(t, server.Stderr.String(), "erased people could come back")
			}
			for _, file := range private.Files {
				want(t, file, theirs.bucket.Read(t, file), before[file])
			}
		}
		refuse()
		theirs.stripSignatures()
		refuse()
		used.restart() // with its own bucket, which the refusals have not made it doubt

		// A new database takes the store over when it is told to, as after the loss of the old one.
		heir := theirs.Env.With(testbed.EnvFor(fresh)).With(theirs.bucket.Env())
		if !where.Postgres() {
			heir = heir.With(testbed.EnvFor(testbed.SQLite(t))).With(testbed.Env{"GATEHOUSE_SECRET_KEYS": theirs.sealingKey()})
		}
		wantText(t, testbed.Run(t, heir, "people", "reconcile", "--trust-store").Stdout, "unsigned_owner (mended)")
		testbed.Serve(t, heir).As("ann").MustCall(t, "PeopleService/GetProfile", `{"personId": %q}`, ann)
	})
}

func TestAnotherInstallationsFolderIsRefused(t *testing.T) {
	t.Parallel()
	where := testbed.SQLite(t)
	testbed.Start(t, where, nil)
	env := testbed.EnvFor(testbed.SQLite(t)).With(testbed.Env{"PRIVATE_STORAGE_PATH": filepath.Join(where.DataDir, "private")})
	file := (&site{t: t}).file(legacy("ann", ""))
	wantText(t, testbed.Run(t, env, "people", "import", file).Stderr, "belongs to another installation")
}
