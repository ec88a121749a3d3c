//go:build ops

package people_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestRestoreRevivesNothing(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		s.run(0, "people", "import", s.file(legacy("claims", sha1Hash), legacy("waits", sha1Hash), legacy("leaves", sha1Hash)))
		stays, withdraws, leaves, claims := s.create("stays"), s.create("withdraws"), s.idOf("leaves"), s.idOf("claims")
		kept, dropped := s.createContact("ann"), s.createContact("ann")
		good := map[string]string{}
		for _, file := range []string{private.ProfilesFile, private.PasswordsFile, private.ContactsFile} {
			good[file] = s.version(file)
		}

		s.call("root", "ok", "UpdateProfile", `{"personId": %q, "newsletterOptIn": false}`, withdraws)
		s.call("root", "ok", "DeletePerson", `{"personId": %q}`, leaves)
		s.call("root for claims", "ok", "ClaimLegacyAccount", `{"handle": "claims", "password": "password"}`)
		s.call("ann", "ok", "ContactService/DeleteContact", `{"contactId": %q}`, dropped)
		newer := s.create("newer")
		newerLine, _ := json.Marshal(s.stored(newer))
		// The bad writes lose the withdrawal too.
		s.bucket.Write(t, private.ProfilesFile, "{planted\n"+string(newerLine))
		s.bucket.Write(t, private.PasswordsFile, "")
		s.bucket.Remove(t, private.ContactsFile)
		wantText(t, s.run(2, "people", "reconcile").Stderr, "profiles.jsonl: line 1")
		wantText(t, s.run(2, "private", "restore", private.ProfilesFile, "mistyped").Stderr, "no such version")

		wantText(t, s.run(0, "private", "restore", private.ProfilesFile, good[private.ProfilesFile]).Stdout,
			"restored: 4. Newer, and kept: 1. Deleted or claimed since, and left out: 1. Consents that stay withdrawn: 1.")
		s.awaitEvent("restore_private_file", "success")
		s.run(0, "private", "restore", private.PasswordsFile, good[private.PasswordsFile])
		s.run(0, "private", "restore", private.ContactsFile, good[private.ContactsFile])
		s.wantFindings()
		all := s.bucket.Read(t, private.ProfilesFile) + s.bucket.Read(t, private.ContactsFile)
		wantText(t, all, stays, withdraws, newer, kept)
		want(t, "revived", strings.Contains(all, leaves) || strings.Contains(all, dropped) ||
			strings.Contains(s.bucket.Read(t, private.PasswordsFile), claims), false)
		tokens := s.subscribers()
		want(t, "subscribers", len(tokens) == 2 && tokens[email("withdraws")] == "", true)
		s.call("root for waits", "ok", "ClaimLegacyAccount", `{"handle": "waits", "password": "password"}`)

		stranger := testbed.SQLite(t)
		testbed.Open(t, stranger)
		sameKey := testbed.Env{"GATEHOUSE_SECRET_KEYS": s.sealingKey()}
		outcome := testbed.Run(t, testbed.EnvFor(stranger).With(s.bucket.Env()).With(sameKey), "private", "restore",
			private.ProfilesFile, good[private.ProfilesFile])
		wantText(t, outcome.Stderr, "can't tell who has been deleted")
	})
}
