package people_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestLifeOfAPerson(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		created := s.call("root for ann", "ok", "CreatePerson", `{"handle": "Ann", "email": "Ann@Planted.example"}`)
		ann, bea := created.Get("person.id"), s.create("bea")
		want(t, "the event's id", s.wantEvent(created, "success"), ann)
		s.call("ann", "permission_denied", "CreatePerson", `{"handle": "cat", "email": "cat@planted.example"}`)
		wantText(t, s.call("root", "already_exists", "CreatePerson",
			`{"handle": "ANN", "email": "cat@planted.example"}`).Body, "handle_taken")
		wantText(t, s.call("root", "already_exists", "CreatePerson",
			`{"handle": "cat", "email": "aNN@planted.EXAMPLE"}`).Body, "email_taken")
		for _, address := range []string{
			".a@planted.example", "a..b@planted.example", "planted@localhost",
			strings.Repeat("a", 239) + "@planted.example",
		} {
			s.call("root", "invalid_argument", "CreatePerson", `{"handle": "cat", "email": %q}`, address)
		}
		s.call("root", "invalid_argument", "CreatePerson", `{"handle": "cat@planted.example", "email": "cat@planted.example"}`)
		want(t, "rows", s.count("people"), 2)

		want(t, "found", s.idOf("ANN"), ann)
		s.call("bea", "permission_denied", "GetProfile", `{"personId": %q}`, ann)
		first := s.call("ann", "ok", "GetProfile", `{"personId": %q}`, strings.ToUpper(ann))
		want(t, "email", first.Get("profile.email"), "Ann@Planted.example")
		again := s.call("root", "ok", "UpdateProfile",
			`{"personId": %q, "email": "Ann@Planted.example", "displayName": "Annie"}`, ann)
		want(t, "refreshed", again.Get("profile.emailRefreshedAt"), first.Get("profile.emailRefreshedAt"))
		s.call("root", "already_exists", "UpdateProfile",
			`{"personId": %q, "email": %q, "displayName": "Thief"}`, ann, email("BEA"))
		s.call("root", "already_exists", "UpdateProfile", `{"personId": %q, "email": %q}`, ann, email("bea"))
		want(t, "name", s.call("ann", "ok", "GetPerson", `{"personId": %q}`, ann).Get("person.displayName"), "Annie")
		s.call("root", "ok", "UpdateProfile", `{"personId": %q, "email": %q}`, bea, email("moved"))
		s.call("root", "ok", "UpdateProfile", `{"personId": %q, "email": %q}`, ann, email("bea"))
		want(t, "the email's new owner", s.idOf("bea"), ann)

		s.wantEvent(s.call("ann", "ok", "DeletePerson", `{"personId": %q}`, ann), "success")
		for _, procedure := range []string{"GetPerson", "GetProfile", "UpdateProfile", "DeletePerson"} {
			s.call("root", "not_found", procedure, `{"personId": %q}`, ann)
			s.call("ann", "permission_denied", procedure, `{"personId": %q}`, ann)
		}
		want(t, "the stored profile", s.stored(ann), private.Profile{})
		want(t, "the row has a name", strings.Contains(strings.ToLower(s.dump("people")), "ann"), false)
		s.create("ann")
		s.wantFindings()
	})
}

func TestNewsletter(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		ann, bea := s.create("ann"), s.create("bea")
		s.call("bea", "ok", "UpdateProfile", `{"personId": %q, "newsletterOptIn": false}`, bea)
		tokens := s.subscribers()
		token := tokens[email("ann")]
		want(t, "subscribers, and the token's length", [2]int{len(tokens), len(token)}, [2]int{1, 43})
		s.awaitEvent("export_newsletter", "success")

		s.call("root", "not_found", "Unsubscribe", `{"token": %q}`, email("ann"))
		want(t, "the event's id", s.wantEvent(s.call("root", "ok", "Unsubscribe", `{"token": %q}`, token), "success"), ann)
		withdrawn := s.stored(ann)
		testbed.EventsOf(t, s.db, s.call("root", "ok", "Unsubscribe", `{"token": %q}`, token), 0)
		want(t, "after a second click", s.stored(ann), withdrawn)
		want(t, "subscribers", len(s.subscribers()), 0)
		s.call("ann", "ok", "UpdateProfile", `{"personId": %q, "newsletterOptIn": true}`, ann)
		want(t, "the token", s.subscribers()[email("ann")], token)

		var lines []string
		for i := range 1200 {
			lines = append(lines, fmt.Sprintf(`{"handle": "p%d", "email": "%[1]d@planted.example", "newsletter": {"optedIn": true}}`, i))
		}
		s.run(0, "people", "import", s.file(lines...))
		want(t, "subscribers in several messages", len(s.subscribers()), 1201)
	})
}

func TestContacts(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		older, newer := s.createContact("ann"), s.createContact("root for ann")
		s.createContact("bea")
		page := s.call("ann", "ok", "ContactService/ListContacts", `{"pageSize": 1}`)
		next := s.call("ann", "ok", "ContactService/ListContacts", `{"pageToken": %q}`, page.Get("nextPageToken"))
		want(t, "pages", page.Get("contacts.0.id")+next.Get("contacts.0.id")+next.Get("contacts.#")+next.Get("nextPageToken"), newer+older+"1")
		want(t, "an admin's list", s.call("root", "ok", "ContactService/ListContacts", `{}`).Get("contacts.#"), "3")
		want(t, "a team member's list", s.call("cat of ann", "ok", "ContactService/ListContacts", `{}`).Get("contacts.#"), "2")

		s.call("bea", "permission_denied", "ContactService/GetContact", `{"contactId": %q}`, older)
		updated := s.call("ann", "ok", "ContactService/UpdateContact",
			`{"contactId": %q, "details": {"name": "B Planted", "email": "b@planted.example"}}`, older)
		want(t, "the event's id", s.wantEvent(updated, "success"), older)
		got := s.call("ann", "ok", "ContactService/GetContact", `{"contactId": %q}`, older)
		want(t, "details", got.Get("contact.details"), `{"email":"b@planted.example","name":"B Planted"}`)

		s.call("ann", "ok", "ContactService/DeleteContact", `{"contactId": %q}`, older)
		s.call("root", "not_found", "ContactService/GetContact", `{"contactId": %q}`, older)
		s.call("root", "not_found", "ContactService/UpdateContact", `{"contactId": %q, "details": %s}`, older, details)
		want(t, "still stored", strings.Contains(s.bucket.Read(t, private.ContactsFile), older), false)
		s.wantFindings()
	})
}

func TestParallelCallsCannotPassTheLimitOnContacts(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		s.sql(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 995)
			INSERT INTO contacts (id, state, subject, issuer) SELECT CAST(i AS TEXT), 'live', 'bea', $1 FROM n`, testbed.Issuer)
		replicas := []*testbed.Gatehouse{s.Gatehouse, s.serve(s.Env)}
		var callers sync.WaitGroup
		for i := range 24 {
			callers.Go(func() {
				reply := replicas[i%2].As("bea").Call(t, "ContactService/CreateContact", `{"details": %s}`, details)
				if reply.Code() != "ok" && reply.Code() != "resource_exhausted" {
					t.Errorf("got %s", reply.Body)
				}
			})
		}
		callers.Wait()
		want(t, "rows", s.count("contacts"), 1000)
		want(t, "records", strings.Count(s.bucket.Read(t, private.ContactsFile), "\n"), 5)
		wantText(t, s.call("bea", "resource_exhausted", "ContactService/CreateContact", `{"details": %s}`, details).Body,
			"contact_limit")
		s.createContact("ann")
	})
}

func TestUnchangedEmailIsWrittenOnceADay(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	ann := s.create("ann")
	s.bucket.Write(t, private.ProfilesFile, profileLine(ann, "ann", "null")) // last refreshed years ago
	s.restart()
	signIn := func(name string) (version string) {
		s.call("root", "ok", "UpdateProfile", `{"personId": %q, "email": %q}`, ann, email(name))
		return s.version(private.ProfilesFile)
	}
	old, first, second, respelt := s.version(private.ProfilesFile), signIn("ann"), signIn("ann"), signIn("Ann")
	want(t, "which sign-ins wrote", [3]bool{first != old, second != first, respelt != second}, [3]bool{true, false, true})
}

func TestEventsSayWhatHappened(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	says := func(reply testbed.Reply, detail string) string {
		event := testbed.EventsOf(t, s.db, reply, 1)[0]
		return fmt.Sprintf("%s of %s: %s", event.Kind, event.Owner, event.Details.Get(detail))
	}
	created := s.call("root for ann", "ok", "CreatePerson",
		`{"handle": "ann", "email": %q, "newsletterOptIn": true}`, email("ann"))
	ann := created.Get("person.id")
	want(t, "a creation", says(created, "newsletter"), "person of ann: opted_in")
	unsubscribed := s.call("root", "ok", "Unsubscribe", `{"token": %q}`, s.stored(ann).Newsletter.UnsubscribeToken)
	want(t, "a withdrawal", says(unsubscribed, "newsletter"), "person of ann: opted_out")
	updated := s.call("ann", "ok", "UpdateProfile", `{"personId": %q, "newsletterOptIn": true}`, ann)
	want(t, "a consent", says(updated, "newsletter")+", "+says(updated, "fields"),
		"person of ann: opted_in, person of ann: newsletterOptIn,personId")
	want(t, "a contact", says(s.call("bea", "ok", "ContactService/CreateContact", `{"details": %s}`, details), ""),
		"contact of bea: ")

	s.run(1, "people", "import", "--operator", "olga", s.file(legacy("cat", sha1Hash), legacy("dan", ""), legacy("eve", ""), "{"))
	for proof, claim := range map[string]string{
		"password":       `{"handle": "cat", "password": "password"}`,
		"verified_email": `{"verifiedEmail": "dan@planted.example"}`,
		"staff_approved": `{"handle": "eve", "staffApproved": true}`,
	} {
		want(t, "a claim", says(s.call("root for zoella", "ok", "ClaimLegacyAccount", claim), "proof"), "person of zoella: "+proof)
	}
	imported := s.onlyEvent("import_people")
	want(t, "the import", imported.Actor+" "+imported.Details.Get("added")+" "+imported.Details.Get("refused"), "olga 3 1")
}

func TestCustomerCannotSetAnEmail(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	eve := s.create("eve")
	s.create("kim")
	free := s.call("eve", "permission_denied", "UpdateProfile", `{"personId": %q, "email": %q}`, eve, email("ceo"))
	taken := s.call("eve", "permission_denied", "UpdateProfile", `{"personId": %q, "email": %q}`, eve, email("kim"))
	want(t, "the answer for a registered address", taken.Body, free.Body)
	s.call("eve", "ok", "UpdateProfile", `{"personId": %q, "displayName": "Eve", "newsletterOptIn": false}`, eve)
	s.create("ceo")
}

func TestLookalikeAddressFindsNobody(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	s.create("kim")
	s.call("root", "not_found", "FindPersonByEmail", `{"email": %q}`, email("\u212aim")) // a Kelvin sign
}

func TestUnicodeDomainIsTheSameAsItsPunycode(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	const inUnicode, inPunycode = "@bücher.example", "@xn--bcher-kva.example"
	ann := s.call("root", "ok", "CreatePerson", `{"handle": "ann", "email": "ann%s"}`, inUnicode).Get("person.id")
	s.call("root", "already_exists", "CreatePerson", `{"handle": "bea", "email": "ann%s"}`, inPunycode)
	want(t, "found", s.call("root", "ok", "FindPersonByEmail", `{"email": "ann%s"}`, inPunycode).Get("person.id"), ann)
	s.call("root", "ok", "UpdateProfile", `{"personId": %q, "email": "ann@пример.рф"}`, ann)
	s.call("ann", "ok", "ContactService/CreateContact", `{"details": {"name": "Ann", "email": "ann%s"}}`, inUnicode)
	s.run(0, "people", "import", s.file(`{"handle": "cat", "email": "cat`+inUnicode+`"}`))
	s.call("root for cat", "ok", "ClaimLegacyAccount", `{"verifiedEmail": "cat%s"}`, inPunycode)

	for _, address := range []string{
		"a b" + inUnicode, "ü" + inUnicode, "a@bü cher.example",
		"a@" + strings.Repeat("ü", 70) + ".example", "a",
	} {
		for procedure, body := range map[string]string{
			"CreatePerson":                 `{"handle": "dan", "email": %q}`,
			"UpdateProfile":                `{"personId": "` + ann + `", "email": %q}`,
			"ContactService/CreateContact": `{"details": {"name": "Dan", "email": %q}}`,
		} {
			wantText(t, s.call("root", "invalid_argument", procedure, body, address).Body, "email: string.email")
		}
	}
}

// The gate still asks the database whose a record is. The record itself comes from memory.
func TestReadsNeedNoBucket(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	ann, contact := s.create("ann"), s.createContact("ann")
	var requests atomic.Int64
	s.bucket.Break(func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".jsonl") {
			requests.Add(1)
		}
		testbed.HangUp(w, r, provider)
	})
	want(t, "the email", s.call("ann", "ok", "GetProfile", `{"personId": %q}`, ann).Get("profile.email"), email("ann"))
	s.call("ann", "ok", "ContactService/GetContact", `{"contactId": %q}`, contact)
	s.call("root", "ok", "CountLegacyPasswords", `{}`)
	want(t, "requests for a file", requests.Load(), 0)
}

func TestFilesystemIsOneVariableAway(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, where db.Settings) {
		g, _ := testbed.Start(t, where, testbed.Env{"STORAGE_BACKEND": "filesystem", "S3_BUCKET": "unused"})
		id := g.As("root").MustCall(t, "PeopleService/CreatePerson",
			`{"handle": "ann", "email": %q}`, email("ann")).Get("person.id")
		got := testbed.Serve(t, g.Env).As("root").MustCall(t, "PeopleService/GetProfile", `{"personId": %q}`, id)
		want(t, "email", got.Get("profile.email"), email("ann"))

		path := filepath.Join(where.DataDir, "private", private.ProfilesFile)
		testbed.Check(t, os.WriteFile(path, []byte("\n{planted"), 0o600))
		failed := testbed.Run(t, g.Env.With(testbed.Env{"GATEHOUSE_LISTEN": "127.0.0.1:0"}), "serve")
		want(t, "status", failed.Status, 2)
		wantText(t, failed.Stderr, "profiles.jsonl: line 2")
	})
}
