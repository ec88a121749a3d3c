//go:build ops

package people_test

import (
	"strings"
	"testing"

	"github.com/gatehouse/gatehouse/internal/private"
)

func TestErasureSurvivesARestoreOfEitherStore(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		imported := s.file(subscriber("claims"), subscriber("leaves"))
		s.run(0, "people", "import", imported)
		zoella, withdraws, claims, leaves := s.create("zoella"), s.create("withdraws"), s.idOf("claims"), s.idOf("leaves")
		s.createContact("zoella")
		site, _ := s.As("zoella").DeploySite(t, "Hello")
		restoreDatabase := s.backUp()
		versions, contents := map[string]string{}, map[string]string{}
		for _, file := range []string{private.ProfilesFile, private.PasswordsFile, private.ContactsFile, private.OwnersFile} {
			versions[file], contents[file] = s.version(file), s.bucket.Read(t, file)
		}

		s.deleteDeployment(site)
		s.erase("ok", "zoella")
		s.call("root", "ok", "DeletePerson", `{"personId": %q}`, leaves)
		s.call("root for owner", "ok", "ClaimLegacyAccount", `{"handle": "claims", "password": "password"}`)
		s.call("withdraws", "ok", "UpdateProfile", `{"personId": %q, "newsletterOptIn": false}`, withdraws)
		check := func(after string) {
			t.Helper()
			t.Log("after", after)
			s.wantOnlyInEvents("zoella")
			s.wantOnlyInEvents("leaves")
			s.call("root", "not_found", "GetPerson", `{"personId": %q}`, zoella)
			s.call("root for thief", "not_found", "ClaimLegacyAccount", `{"handle": "claims", "staffApproved": true}`)
			s.call("owner", "ok", "GetPerson", `{"personId": %q}`, claims)
			want(t, "legacy passwords", s.bucket.Read(t, private.PasswordsFile), "")
			want(t, "the withdrawn consent", s.stored(withdraws).Newsletter.OptedIn, false)
			want(t, "the claimant in the tombstones",
				strings.Contains(s.bucket.Read(t, private.TombstonesFile), `"owner":"owner`), false)
		}

		restoreDatabase()
		check("a restore of the database")
		applied := s.onlyEvent("apply_tombstones").Details
		want(t, "the counts", applied.Get("person")+applied.Get("contact")+applied.Get("deployment")+applied.Get("claim"), "2111")
		for file, version := range versions {
			s.run(0, "private", "restore", file, version)
		}
		wantText(t, s.run(0, "people", "import", imported).Stdout, "imported: 0. Imported before: 2.")
		check("private restore and an import")
		for file, content := range contents {
			s.bucket.Write(t, file, content)
		}
		restoreDatabase()
		check("a restore of both stores")
		s.wantFindings()
	})
}
