package people_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func (s *site) version(file string) string {
	var result struct{ Versions []private.Version }
	testbed.Check(s.t, json.Unmarshal([]byte(s.run(0, "private", "versions", file, "--json").Stdout), &result))
	want(s.t, "the first version is current", result.Versions[0].Current, true)
	return result.Versions[0].ID
}

func TestRestoreGivesNoEmailTwoOwners(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		ann, bea := s.create("ann"), s.create("bea")
		good := s.version(private.ProfilesFile)
		s.call("root", "ok", "UpdateProfile", `{"personId": %q, "email": %q}`, bea, email("moved"))
		s.call("root", "ok", "UpdateProfile", `{"personId": %q, "email": %q}`, ann, email("bea"))
		s.call("root", "ok", "CreatePerson", `{"handle": "cat", "email": %q}`, email("ann"))
		wantText(t, s.run(1, "private", "restore", private.ProfilesFile, good).Stdout, ann, bea)
		s.wantFindings()
	})
}

func TestReconcile(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		tokenless, undecided, lost, twin, contact := s.create("tokenless"), s.create("undecided"), s.create("lost"), s.create("twin"), s.createContact("ann")
		s.bucket.Write(t, private.ProfilesFile, profileLine(tokenless, "a", `{"optedIn":true}`)+profileLine(twin, "A", "null")+
			profileLine(undecided, "b", `{"optedIn":false,"unsubscribeToken":"t","source":"fair"}`)+profileLine(nobody, "c", "null"))
		s.bucket.Write(t, private.ContactsFile, "")
		orphans := []string{"orphan_profile " + nobody, "person_without_profile " + lost, "contact_without_details " + contact}
		shared := []string{"shared_email " + tokenless, "shared_email " + twin}
		s.wantFindings(slices.Concat(orphans, shared,
			[]string{"opted_in_without_token " + tokenless, "token_without_choice " + undecided})...)

		s.run(1, "people", "reconcile", "--fix")
		s.awaitEvent("fix_people", "success")
		wantText(t, s.bucket.Read(t, private.ProfilesFile), `"source":"fair"`)
		wantText(t, s.run(2, "people", "reconcile", "--remove-orphans").Stderr, "older than the private store")
		s.wantFindings(slices.Concat(orphans, shared)...)

		s.call("root", "ok", "UpdateProfile", `{"personId": %q, "email": %q}`, twin, email("twin"))
		s.run(0, "people", "reconcile", "--remove-orphans", "--trust-database")
		s.wantFindings()
		s.call("root", "not_found", "GetPerson", `{"personId": %q}`, lost)
	})
}

func TestInit(t *testing.T) {
	t.Parallel()
	bucket := testbed.SharedS3(t).UnmadeBucket(t)
	env := testbed.EnvFor(testbed.EmptySQLite(t)).With(bucket.Env())
	// The test server has no lifecycle rules.
	outcome := testbed.Run(t, env, "private", "init")
	want(t, "status", outcome.Status, 0)
	wantText(t, outcome.Stdout, "no lifecycle rules")
	testbed.Serve(t, env.With(testbed.Env{"GATEHOUSE_INSECURE_ALLOW_ALL": "true"}))

	var rules testbed.Output
	bucket.Break(func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
		switch {
		case !r.URL.Query().Has("lifecycle"):
			provider.ServeHTTP(w, r)
		case r.Method == http.MethodGet:
			fmt.Fprint(w, "<LifecycleConfiguration><Rule><ID>theirs</ID><Status>Enabled</Status></Rule></LifecycleConfiguration>")
		default:
			_, _ = io.Copy(&rules, r.Body)
		}
	})
	wantText(t, testbed.MustRun(t, env, "private", "init"), "30 days")
	wantText(t, rules.String(), "<ID>theirs</ID>", "<NoncurrentVersionExpiration><NoncurrentDays>30<")
}
