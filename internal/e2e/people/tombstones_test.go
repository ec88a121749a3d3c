package people_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/uuid"

	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// backUp takes a backup of the database as an operator would. The function that it returns restores
// that backup to a new place, and moves the server there.
func (s *site) backUp() (restore func()) {
	putBack := s.dumpDatabase()
	return func() {
		putBack()
		s.restart()
	}
}

// dumpDatabase is backUp for a restore that leaves the server stopped.
func (s *site) dumpDatabase() (putBack func()) {
	t := s.t
	var backup []byte
	var err error
	if s.db.Postgres() {
		backup, err = exec.Command(testbed.SharedPostgres(t).Program("pg_dump"), s.where.DatabaseURL).Output()
	} else {
		path := filepath.Join(t.TempDir(), "backup.db")
		s.sql("VACUUM INTO $1", path)
		backup, err = os.ReadFile(path)
	}
	testbed.Check(t, err)

	return func() {
		s.Stop(syscall.SIGKILL)
		if s.db.Postgres() {
			s.where = testbed.EmptyPostgreSQL(t)
			psql := exec.Command(testbed.SharedPostgres(t).Program("psql"), "-v", "ON_ERROR_STOP=1", s.where.DatabaseURL)
			psql.Stdin = bytes.NewReader(backup)
			testbed.Check(t, psql.Run())
		} else {
			key, err := os.ReadFile(filepath.Join(s.where.DataDir, "secret.key"))
			testbed.Check(t, err)
			s.where = testbed.EmptySQLite(t)
			testbed.Check(t, os.MkdirAll(s.where.DataDir, 0o700))
			testbed.Check(t, os.WriteFile(filepath.Join(s.where.DataDir, "secret.key"), key, 0o600))
			testbed.Check(t, os.WriteFile(filepath.Join(s.where.DataDir, "gatehouse.db"), backup, 0o600))
		}
		s.db = testbed.Open(t, s.where)
		t.Cleanup(s.checkAtEnd) // it must come before this database is closed
		s.Env = s.Env.With(testbed.EnvFor(s.where)).With(s.bucket.Env())
	}
}

// sealingKey returns the key that the site began with.
func (s *site) sealingKey() string {
	if s.db.Postgres() {
		return s.Env["GATEHOUSE_SECRET_KEYS"]
	}
	key, err := os.ReadFile(filepath.Join(s.where.DataDir, "secret.key"))
	testbed.Check(s.t, err)
	return strings.TrimSpace(string(key))
}

// firstReleaseID is the id that the first release gave to an imported person: a hash of the handle.
func firstReleaseID(handle string) string {
	return uuid.NewSHA1(uuid.MustParse("6f1c7c0e-5a3b-4d57-9c1e-2b8f0a4e7d19"), []byte(handle)).String()
}

// importAsFirstRelease brings in a subscriber with a password, under that id.
func (s *site) importAsFirstRelease(handle string) (id string) {
	s.run(0, "people", "import", s.file(`{"personId": "`+firstReleaseID(handle)+`", `+subscriber(handle)[1:]))
	return s.idOf(handle)
}

func subscriber(name string) string {
	return strings.TrimSuffix(legacy(name, sha1Hash), "}") + `, "newsletter": {"optedIn": true}}`
}

func TestErasureSurvivesAFirstReleaseBackupThatIsRestoredAfterAKeyRotation(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	sam, kim := s.importAsFirstRelease("sam"), s.importAsFirstRelease("kim")
	s.sql("DELETE FROM secrets WHERE name = 'derived-key/people'") // the first release had no such key
	restoreDatabase := s.backUp()
	s.restart()
	s.call("root", "ok", "DeletePerson", `{"personId": %q}`, sam)
	s.call("root for owner", "ok", "ClaimLegacyAccount", `{"handle": "kim", "password": "password"}`)

	newKey := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{1}, 32))
	s.Env = s.Env.With(testbed.Env{"GATEHOUSE_SECRET_KEYS": newKey + "," + s.sealingKey()})
	s.restart()
	want(t, "copies of the key", strings.Count(s.bucket.Read(t, private.TombstonesFile), `"kind":"key"`), 2)

	restoreDatabase()
	s.call("root", "not_found", "GetPerson", `{"personId": %q}`, sam)
	s.wantOnlyInEvents(sam)
	s.call("owner", "ok", "GetPerson", `{"personId": %q}`, kim)

	// A database that has neither key could match no tombstone, so it may not use this bucket.
	elsewhere := testbed.SQLite(t)
	testbed.Open(t, elsewhere)
	refused := testbed.Run(t, testbed.EnvFor(elsewhere).With(s.bucket.Env()), "people", "import", s.file(subscriber("sam")))
	want(t, "the status", refused.Status, 2)
	wantText(t, refused.Stderr, "GATEHOUSE_SECRET_KEYS", "erased people could come back")
}

func TestBrokenTombstonesAreRestoredWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	ann, bea := s.create("ann"), s.create("bea")
	s.call("ann", "ok", "UpdateProfile", `{"personId": %q, "newsletterOptIn": false}`, ann)
	early := s.version(private.TombstonesFile)
	s.call("ann", "ok", "DeletePerson", `{"personId": %q}`, ann)
	s.call("bea", "ok", "UpdateProfile", `{"personId": %q, "newsletterOptIn": false}`, bea)
	whole := slices.Sorted(strings.Lines(s.bucket.Read(t, private.TombstonesFile)))

	s.bucket.Write(t, private.TombstonesFile, "{broken")
	wantText(t, s.run(2, "private", "restore", private.ProfilesFile, s.version(private.ProfilesFile)).Stderr, "tombstones.jsonl")
	s.run(0, "private", "restore", private.TombstonesFile, early)
	want(t, "the file", fmt.Sprint(slices.Sorted(strings.Lines(s.bucket.Read(t, private.TombstonesFile)))), fmt.Sprint(whole))
}

func TestErasedIDCannotBeGuessedFromTheHandle(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		s.importAsFirstRelease("sam")
		s.importAsFirstRelease("kim")
		file := s.file(subscriber("sam"), subscriber("kim"), subscriber("new"))
		wantText(t, s.run(0, "people", "import", file).Stdout, "imported: 1. Imported before: 2.")
		other := newSite(t, testbed.SQLite(t))
		other.run(0, "people", "import", file)
		want(t, "two installations derive one id", s.idOf("new") == other.idOf("new"), false)

		s.call("root", "ok", "DeletePerson", `{"personId": %q}`, firstReleaseID("sam"))
		// The first release left this of a deletion: a bare row, and no tombstone in the bucket.
		s.sql("UPDATE people SET state = 'deleted', handle = '', handle_key = NULL WHERE id = $1", firstReleaseID("kim"))
		s.restart()
		s.wantOnlyInEvents(firstReleaseID("sam"))
		s.wantOnlyInEvents(firstReleaseID("kim"))
		wantText(t, s.run(0, "people", "import", file).Stdout, "imported: 0. Imported before: 3.")
	})
}

func TestPeopleWhoCameAfterTheBackupKeepTheirOwner(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		restoreDatabase := s.backUp()
		ids := map[string]string{"zoella": s.create("zoella"), "yan": s.create("yan")}
		owned := fmt.Sprintf(`{"handle": "ida", "email": %q, "subject": "ida", "issuer": %q}`, email("ida"), testbed.Issuer)
		s.run(0, "people", "import", s.file(owned, subscriber("claims")))
		ids["ida"], ids["claims"] = s.idOf("ida"), s.idOf("claims")
		s.call("root for claims", "ok", "ClaimLegacyAccount", `{"handle": "claims", "password": "password"}`)

		restoreDatabase()
		s.restart()
		applied := s.onlyEvent("apply_tombstones").Details
		want(t, "owners and claims that came back", applied.Get("owner")+" "+applied.Get("claim"), "3 1")
		s.run(0, "people", "import",
			s.file(fmt.Sprintf(`{"personId": %q, "handle": "yan", "email": %q}`, ids["yan"], email("yan"))))
		for name, id := range ids {
			s.call("stranger", "permission_denied", "GetProfile", `{"personId": %q}`, id)
			s.call(name, "ok", "GetProfile", `{"personId": %q}`, id)
			wantText(t, fmt.Sprint(s.mustExport(name).GetProfiles()), email(name))
			want(t, "persons erased", s.erase("ok", name).Get("erased.0.count"), "1")
		}
		want(t, "what is left", s.bucket.Read(t, private.ProfilesFile)+s.bucket.Read(t, private.OwnersFile), "")
	})
}

func TestTheFileOfOwnersIsFilledAndRestored(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	ann, bea := s.create("ann"), s.create("bea")
	s.bucket.Break(testbed.OnPuts(private.OwnersFile, failing))
	s.call("root for cat", "unavailable", "CreatePerson", `{"handle": "cat", "email": %q}`, email("cat"))
	s.bucket.Mend()
	s.wantFindings()

	whole, version := s.bucket.Read(t, private.OwnersFile), s.version(private.OwnersFile)
	s.bucket.Write(t, private.OwnersFile, "") // as the first release left it
	s.restart()
	want(t, "the file after a start", s.bucket.Read(t, private.OwnersFile), whole)

	s.erase("ok", "ann")
	s.bucket.Write(t, private.OwnersFile, "{broken")
	s.run(0, "private", "restore", private.OwnersFile, version)
	wantText(t, s.bucket.Read(t, private.OwnersFile), bea)
	want(t, "the erased owner is back", strings.Contains(s.bucket.Read(t, private.OwnersFile), ann), false)
	s.bucket.Write(t, private.OwnersFile, whole)
	s.restart()
	want(t, "the erased owner stays", strings.Contains(s.bucket.Read(t, private.OwnersFile), ann), false)
}

func TestAStartBringsBackNoOwnerWhoIsErasedMeanwhile(t *testing.T) {
	t.Parallel()
	settings := testbed.PostgreSQL(t)
	s := newSite(t, settings)
	id := s.importAsFirstRelease("claims") // whose id gives the handle away, so that its row moves at the erasure
	s.call("root for claims", "ok", "ClaimLegacyAccount", `{"handle": "claims", "password": "password"}`)

	// The new replica has read the claim's tombstone, and is about to look for its row.
	paused, resume, started := make(chan struct{}), make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(paused); <-resume })
	proxy := testbed.StartProxy(t, settings)
	proxy.Lose(func(answer bool, data []byte) bool {
		if !answer && bytes.Contains(data, []byte("issuer, claimed, COALESCE")) {
			pause()
		}
		return false
	})
	go func() {
		defer close(started)
		s.serve(s.Env.With(testbed.Env{"GATEHOUSE_DATABASE_URL": proxy.Settings.DatabaseURL}))
	}()
	<-paused
	s.erase("ok", "claims")
	close(resume)
	<-started
	want(t, "rows that name the erased person", s.count("people WHERE id = $1 OR subject <> ''", id), 0)
}
