//go:build ops

package people_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// awaitErasure waits for the background to finish a deletion, which must add no event.
func (s *site) awaitErasure(table, id string) {
	s.t.Helper()
	testbed.Eventually(s.t, "the deletion to be finished", func() bool {
		return s.count(table+" WHERE id = $1 AND state = 'deleted'", id) == 1
	})
	for _, events := range []string{"audit_events", "audit_pending"} {
		want(s.t, "events of the system", s.count(events+" WHERE deployment = $1 AND origin = 'system'", id), 0)
	}
}

// TestEveryWriteFailsBothWays goes through each procedure that puts a file.
func TestEveryWriteFailsBothWays(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault        testbed.BucketFault
		code, result string
	}{
		"lost":                     {failing, "unavailable", "error"},
		"applied, reported failed": {testbed.ApplyThen(failing), "ok", "success"},
	} {
		t.Run(name, func(t *testing.T) {
			eachSite(t, func(t *testing.T, s *site) {
				s.run(0, "people", "import", s.file(legacy("old", sha1Hash)))
				ann, bea, old, kept, dropped := s.create("ann"), s.create("bea"), s.idOf("old"), s.createContact("ann"), s.createContact("ann")
				token := s.stored(ann).Newsletter.UnsubscribeToken
				s.bucket.Break(testbed.OnPuts(".jsonl", c.fault))
				for _, write := range [][3]string{
					{"DeletePerson", private.ProfilesFile, fmt.Sprintf(`{"personId": %q}`, bea)},
					{"CreatePerson", private.ProfilesFile, `{"handle": "cat", "email": "cat@planted.example"}`},
					{"UpdateProfile", private.ProfilesFile, fmt.Sprintf(`{"personId": %q, "email": "new@planted.example"}`, ann)},
					{"Unsubscribe", private.ProfilesFile, fmt.Sprintf(`{"token": %q}`, token)},
					{"ClaimLegacyAccount", private.PasswordsFile, `{"handle": "old", "password": "password"}`},
					{"ContactService/CreateContact", private.ContactsFile, `{"details": ` + details + `}`},
					{
						"ContactService/UpdateContact", private.ContactsFile,
						fmt.Sprintf(`{"contactId": %q, "details": %s}`, kept, details),
					},
					{"ContactService/DeleteContact", private.ContactsFile, fmt.Sprintf(`{"contactId": %q}`, dropped)},
				} {
					before := s.bucket.Read(t, write[1])
					reply := s.call("root", c.code, write[0], write[2])
					if halfDone := strings.Contains(write[0], "Delete") || write[0] == "ClaimLegacyAccount"; halfDone && c.code != "ok" {
						s.wantEvent(reply, "unknown")
					} else {
						s.wantEvent(reply, c.result)
					}
					want(t, write[0]+" changed the file", s.bucket.Read(t, write[1]) != before, c.code == "ok")
					if c.code != "ok" {
						wantReason(t, reply, "private_store_unavailable")
					}
				}
				inMemory := s.call("ann", "ok", "GetProfile", `{"personId": %q}`, ann)
				want(t, "email", inMemory.Get("profile.email"), s.stored(ann).Email)
				want(t, "opted in", inMemory.Get("profile.newsletter.optedIn") == "true", s.stored(ann).Newsletter.OptedIn)
				s.call("root", "not_found", "GetProfile", `{"personId": %q}`, bea)
				s.call("root", "not_found", "ContactService/GetContact", `{"contactId": %q}`, dropped)
				want(t, "the deleted is exported", s.subscribers()[email("bea")], "")

				s.bucket.Mend()
				if c.code != "ok" {
					s.awaitAlert("partial write: a deletion")
					s.awaitErasure("people", bea)
					s.awaitErasure("contacts", dropped)
					s.call("root for eve", "not_found", "ClaimLegacyAccount", `{"handle": "old", "password": "password"}`)
					s.wantFindings("claimed_password " + old)
					s.run(0, "people", "reconcile", "--fix")
					s.create("cat")
				}
				s.wantFindings()
			})
		})
	}
}

// TestEveryCommandFailsBothWays goes through each put that a command makes.
func TestEveryCommandFailsBothWays(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		// bothWays runs a command with its put lost, checks what that left, and runs it with the put applied but reported failed.
		bothWays := func(action, file string, finding string, args ...string) {
			t.Helper()
			before := s.bucket.Read(t, file)
			s.bucket.Break(testbed.OnPuts(file, failing))
			wantText(t, s.run(2, args...).Stderr, "HTTP 500")
			want(t, action+" changed the file", s.bucket.Read(t, file) != before, false)
			s.wantFindings(finding)

			s.bucket.Break(testbed.OnPuts(".jsonl", testbed.ApplyThen(failing)))
			s.run(0, args...)
			s.bucket.Mend()
			s.wantFindings()
			s.awaitEvent(action, "error")
			s.awaitEvent(action, "success")
			want(t, "events of "+action, s.count("audit_events WHERE action = $1", action), 2)
		}

		bothWays("import_people", private.PasswordsFile, "orphan_profile "+nobody, "people", "import",
			s.file(fmt.Sprintf(`{"personId": %q, "handle": "ann", "email": %q, "passwordHash": %q}`, nobody, email("ann"), sha1Hash)))
		want(t, "legacy passwords", strings.Count(s.bucket.Read(t, private.PasswordsFile), "\n"), 1)
		good := s.version(private.ProfilesFile)

		s.bucket.Write(t, private.ProfilesFile, profileLine(nobody, "ann", `{"optedIn":true}`))
		bothWays("fix_people", private.ProfilesFile, "opted_in_without_token "+nobody, "people", "reconcile", "--fix")

		s.bucket.Write(t, private.ProfilesFile, s.bucket.Read(t, private.ProfilesFile)+profileLine("stray", "stray", "null"))
		bothWays("remove_orphans", private.ProfilesFile, "orphan_profile stray", "people", "reconcile", "--remove-orphans",
			"--trust-database")

		s.bucket.Write(t, private.ProfilesFile, "")
		bothWays("restore_private_file", private.ProfilesFile, "person_without_profile "+nobody, "private", "restore",
			private.ProfilesFile, good)
		want(t, "in memory", s.idOf("ann"), nobody)
	})
}

func TestKilledBetweenTheHalves(t *testing.T) {
	t.Parallel()
	for _, applied := range []bool{false, true} {
		t.Run(fmt.Sprint("create, applied ", applied), func(t *testing.T) {
			eachSite(t, func(t *testing.T, s *site) {
				s.crashAt(applied, "CreatePerson", `{"handle": "ann", "email": %q, "newsletterOptIn": true}`, email("ann"))
				s.sql("UPDATE people SET due = due + 3600000000")
				s.awaitEvent("create_person", "unknown")
				s.call("root", "not_found", "FindPersonByEmail", `{"email": %q}`, email("ann"))
				want(t, "subscribers", len(s.subscribers()), 0)
				orphan := testbed.Events(t, s.db)[0].Resource
				s.run(0, "people", "reconcile", "--remove-orphans") // for all it knows, the creation is in progress
				want(t, "stored", s.stored(orphan).Email != "", applied)

				s.sql("UPDATE people SET due = 1")
				s.awaitAlert("an interrupted creation")
				if applied {
					s.wantFindings("orphan_profile " + orphan)
					s.run(0, "people", "reconcile", "--remove-orphans")
					s.awaitEvent("remove_orphans", "success")
				}
				want(t, "the file", s.bucket.Read(t, private.ProfilesFile), "")
				s.create("ann")
				s.wantFindings()
			})
		})
		t.Run(fmt.Sprint("delete, applied ", applied), func(t *testing.T) {
			eachSite(t, func(t *testing.T, s *site) {
				s.run(0, "people", "import", s.file(legacy("ann", sha1Hash)))
				ann := s.idOf("ann")
				s.crashAt(applied, "DeletePerson", `{"personId": %q}`, ann)
				s.call("root", "not_found", "GetProfile", `{"personId": %q}`, ann)
				s.sql("UPDATE people SET due = 1 WHERE due > 0")
				s.awaitAlert("a deletion was interrupted")
				s.awaitEvent("delete_person", "unknown")
				s.awaitErasure("people", ann)
				want(t, "the files", s.bucket.Read(t, private.ProfilesFile)+s.bucket.Read(t, private.PasswordsFile), "")
				s.wantFindings()
			})
		})
	}
}
