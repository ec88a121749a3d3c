package people_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/clients/go/gatehousev1/gatehousev1connect"
	"github.com/gatehouse/gatehouse/internal/gate"
	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// export joins the parts of a subject's export.
func (s *site) export(caller, subject string) (*pb.ExportSubjectResponse, error) {
	client := gatehousev1connect.NewPeopleServiceClient(s.As(caller).Connect())
	stream, err := client.ExportSubject(s.t.Context(), &pb.ExportSubjectRequest{Subject: subject, Issuer: testbed.Issuer})
	testbed.Check(s.t, err)
	defer stream.Close()
	for whole := new(pb.ExportSubjectResponse); ; {
		part, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return whole, nil
		} else if err != nil {
			return nil, err
		}
		proto.Merge(whole, part)
	}
}

func (s *site) mustExport(subject string) *pb.ExportSubjectResponse {
	s.t.Helper()
	whole, err := s.export(subject, subject)
	testbed.Check(s.t, err)
	return whole
}

func (s *site) erase(code, subject string) testbed.Reply {
	s.t.Helper()
	return s.call("root", code, "EraseSubject", `{"subject": %q, "issuer": %q}`, subject, testbed.Issuer)
}

func (s *site) deleteDeployment(id string) {
	s.t.Helper()
	s.As("root").MustBuild(s.t, s.call("root", "ok", "DeploymentService/DeleteDeployment", `{"deploymentId": %q}`, id))
}

// holdings returns the content of each table and of each of the bucket's current files, by name.
func (s *site) holdings() map[string]string {
	query := "SELECT name FROM sqlite_schema WHERE type = 'table'"
	if s.db.Postgres() {
		query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
	}
	var tables []string
	testbed.Check(s.t, s.db.Select(s.t.Context(), &tables, query))
	all := map[string]string{}
	for _, table := range tables {
		all[table] = s.dump(table)
	}
	for _, file := range private.Files {
		all[file] = s.bucket.Read(s.t, file)
	}
	return all
}

// wantOnlyInEvents checks that a text is nowhere but in the audit trail. A short one may occur in a MAC by chance.
func (s *site) wantOnlyInEvents(text string) {
	s.t.Helper()
	for name, content := range s.holdings() {
		if !strings.HasPrefix(name, "audit_") && strings.Contains(content, text) {
			s.t.Errorf("%s still has %q: %s", name, text, content)
		}
	}
}

// A planting is a customer who fills in every field of the contract with markers.
type planting struct {
	*site
	subject string
	markers map[string]string // to the procedure and the field that each was sent in
	// things has, for each placeholder in the contract's examples, the ids that stood in for it.
	things map[string][]string
}

const (
	markerStem  = "zq9marker"
	placeholder = "0194b0c2-7a10-7c3e-9b55-00000000000"
)

// withOwnThings makes a new thing of the customer's for each placeholder in an example.
func (p *planting) withOwnThings(example string) string {
	made := map[string]string{}
	if strings.Contains(example, placeholder+"d") || strings.Contains(example, placeholder+"b") {
		made["d"], made["b"] = p.As(p.subject).DeploySite(p.t, "Hello")
	}
	if strings.Contains(example, placeholder+"c") {
		made["c"] = p.createContact(p.subject)
	}
	if strings.Contains(example, placeholder+"a") {
		name := fmt.Sprint("p", len(p.things["a"]))
		made["a"] = p.call("root for "+p.subject,
			"ok", "CreatePerson", `{"handle": %q, "email": %q}`, name, email(name)).Get("person.id")
	}
	for suffix, id := range made {
		p.things[suffix] = append(p.things[suffix], id)
		example = strings.ReplaceAll(example, placeholder+suffix, id)
	}
	return example
}

// plant returns the example with a new marker in each of its text fields that takes one. Fields with
// a format, such as ids and countries, can't hold a person's words.
func (p *planting) plant(path string, example map[string]any, message protoreflect.MessageDescriptor) map[string]any {
	marker := func(name string) string {
		text := p.marker(path + "." + name)
		if strings.Contains(strings.ToLower(name), "email") {
			text += "@example.com"
		}
		return text
	}
	filled := map[string]any{}
	maps.Copy(filled, example)
	if message.FullName() == "google.protobuf.Struct" {
		for _, key := range slices.Sorted(maps.Keys(example)) {
			if _, isText := example[key].(string); isText {
				filled[key] = marker(key)
			}
		}
		return filled
	}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		name := field.JSONName()
		inner, inExample := example[name].(map[string]any)
		switch {
		case proto.HasExtension(field.Options(), pb.E_Scope):
		case field.IsMap() && field.MapValue().Kind() == protoreflect.StringKind:
			filled[name] = map[string]string{marker(name): marker(name)}
		case field.Message() != nil && inExample:
			filled[name] = p.plant(path+"."+name, inner, field.Message())
		case field.Kind() != protoreflect.StringKind, strings.HasPrefix(name, "expected"): // which would only fail the call
		case field.IsList():
			filled[name] = []string{marker(name)}
		default:
			filled[name] = marker(name)
		}
	}
	return filled
}

// send makes a change with markers. A field that refuses its marker gets the example's value back.
// Staff make the call for the customer, so that it may also set what only they can.
func (p *planting) send(method protoreflect.MethodDescriptor) {
	var example map[string]any
	testbed.Check(p.t, json.Unmarshal([]byte(p.withOwnThings(gate.PolicyOf(method).GetExample())), &example))
	filled := p.plant(string(method.Name()), example, method.Input())
	for {
		body, err := json.Marshal(filled)
		testbed.Check(p.t, err)
		reply := p.As("root for "+p.subject).Post(p.t, method, "json", body)
		if reply.Code() != "invalid_argument" {
			if build := reply.Get("build.id"); build != "" {
				p.As("root").WaitForBuild(p.t, build)
			}
			return
		}
		refused, _, _ := strings.Cut(reply.Get("message"), ":")
		from, into := example, filled
		if outer, inner, nested := strings.Cut(refused, "."); nested {
			from, _ = example[outer].(map[string]any)
			into, _ = filled[outer].(map[string]any)
			refused = inner
		}
		if !strings.Contains(fmt.Sprint(into[refused]), markerStem) {
			p.t.Fatalf("%s refuses %s: %s", method.Name(), body, reply.Body)
		}
		into[refused] = from[refused]
	}
}

// deployWithEverything adds what the contract's examples can't: a deployment of a module with a unique
// value, a secret, and markers in all that it reports. The panel gives each call for a customer a context.
func (p *planting) deployWithEverything() {
	modules := p.t.TempDir()
	testbed.WriteModule(p.t, modules, "app/1.0.0", `
config: {properties: {host: {type: string, x-unique: hostname}, password: {type: string, writeOnly: true}}}
operations: {apply: [./run], destroy: [./run]}
`, fmt.Sprintf(`echo %s; echo '{"message": %q, "outputs": {"url": %q}, "state": 1, "credentials": {"token": "hidden"}}' > "$GATEHOUSE_OUTPUT"`,
		p.marker("module.log"), p.marker("module.message"), p.marker("module.outputs")))
	p.Env = p.Env.With(testbed.Env{"GATEHOUSE_MODULES": modules})
	p.restart()
	p.As("root").MustBuild(p.t, p.call("root for "+p.subject, "ok", "DeploymentService/SubmitDeployment",
		`{"name": "app", "module": "app", "idempotencyKey": "k", "config": {"host": %q, "password": "hidden"}}`, p.marker("module.host")))
	want(p.t, "unique values", p.count("unique_values"), 1)
	want(p.t, "contexts", p.count("secrets WHERE name = 'context'"), 1)
}

// marker returns a new marker, and notes where it is sent.
func (p *planting) marker(field string) string {
	text := fmt.Sprintf("%s%03d", markerStem, len(p.markers))
	p.markers[text] = field
	return text
}

// answers returns what staff are told by every procedure that reads, about each of the customer's things.
func (p *planting) answers() (text string) {
	for _, method := range testbed.Contract() {
		policy := gate.PolicyOf(method)
		if policy.GetAccess() != pb.Access_ACCESS_READ || method.IsStreamingServer() {
			continue
		}
		requests := []string{strings.ReplaceAll(policy.GetExample(), `"alice"`, `"`+p.subject+`"`)}
		for suffix, ids := range p.things {
			for _, id := range ids {
				if strings.Contains(requests[0], placeholder+suffix) {
					requests = append(requests, strings.ReplaceAll(requests[0], placeholder+suffix, id))
				}
			}
		}
		for _, request := range requests {
			text += p.As("root").Post(p.t, method, "json", []byte(request)).Body
		}
	}
	return text
}

// A procedure or a field that the contract gains joins this test by itself.
func TestWhateverACustomerGaveIsExportedAndErased(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		p := &planting{site: s, subject: "zq9subject", markers: map[string]string{}, things: map[string][]string{}}
		p.deployWithEverything()
		bystander := s.create("bea")
		for _, method := range testbed.Contract() {
			// Of the procedures for admins, only CreatePerson takes what a customer has typed and keeps it.
			policy := gate.PolicyOf(method)
			if policy.GetAccess() == pb.Access_ACCESS_CHANGE && (!policy.GetNeedsAdmin() || method.Name() == "CreatePerson") {
				p.send(method)
				// Once more by the customer, whom the call may note as its caller.
				example := p.withOwnThings(policy.GetExample())
				if build := s.As(p.subject).Post(t, method, "json", []byte(example)).Get("build.id"); build != "" {
					s.As("root").WaitForBuild(t, build)
				}
			}
		}

		export := s.mustExport(p.subject)
		// The things that the markers' own calls made are asked about too. The list is staff's, not the export's.
		var listed struct{ Deployments []struct{ ID string } }
		testbed.Check(t, json.Unmarshal([]byte(s.call("root", "ok", "DeploymentService/ListDeployments", `{}`).Body), &listed))
		for _, d := range listed.Deployments {
			p.things["d"] = append(p.things["d"], d.ID)
		}
		held, exported := fmt.Sprint(s.holdings())+p.answers(), protojson.Format(export)
		var stored []string
		for marker, field := range p.markers {
			if strings.Contains(held, marker) {
				stored = append(stored, field)
				want(t, field+" is exported", strings.Contains(exported, marker), true)
			}
		}
		wantText(t, strings.Join(stored, " "), "CreatePerson.handle", "UpdateProfile.email", "CreateContact.details.street",
			"SubmitDeployment.config.body", "UpdateDeployment.name", "UpdateDeployment.labels", "module.host", "module.message", "module.outputs")
		want(t, "another's data is exported", strings.Contains(exported, bystander), false)

		s.erase("failed_precondition", p.subject)
		want(t, "persons after a refusal", len(s.mustExport(p.subject).GetPersons()), len(export.GetPersons()))
		for _, d := range listed.Deployments {
			s.deleteDeployment(d.ID)
		}
		s.erase("ok", p.subject)

		after := fmt.Sprint(s.holdings()) + p.answers() + protojson.Format(s.mustExport(p.subject))
		for marker, field := range p.markers {
			want(t, field+" is still held", strings.Contains(after, marker), false)
		}
		s.wantOnlyInEvents(p.subject)
		s.wantNothingSealed()
		s.call("bea", "ok", "GetProfile", `{"personId": %q}`, bystander)
		s.wantFindings()
		if !s.db.Postgres() {
			testbed.Eventually(t, "the data folder to hold no marker", func() bool {
				clean := true
				_ = filepath.WalkDir(s.where.DataDir, func(path string, _ fs.DirEntry, _ error) error {
					content, _ := os.ReadFile(path) // a folder has none
					clean = clean && !strings.Contains(string(content), markerStem)
					return nil
				})
				return clean
			})
		}
	})
}

func TestExportIsOnesOwnAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	s, modules := newSite(t, testbed.SQLite(t)), t.TempDir()
	testbed.WriteModule(t, modules, "app/1.0.0", `
description: An application.
config: {type: object, properties: {user: {type: string}, password: {type: string, writeOnly: true}}}
operations: {apply: [./run], destroy: [./run]}
`, `echo "setting up"; echo '{"credentials": {"token": "hidden-token"}, "state": {"key": "hidden-state"}}' > "$GATEHOUSE_OUTPUT"`)
	s.Env = s.Env.With(testbed.Env{"GATEHOUSE_MODULES": modules})
	s.restart()
	s.create("ann")
	submitted := s.call("ann", "ok", "DeploymentService/SubmitDeployment",
		`{"name": "shop", "module": "app", "config": {"user": "shown", "password": "hidden-password"}}`)
	s.As("ann").MustBuild(t, submitted)
	again := s.call("ann", "ok", "DeploymentService/SubmitDeployment",
		`{"deploymentId": %q, "name": "shop", "module": "app", "config": {"user": "later"}}`, submitted.Get("deployment.id"))
	s.As("ann").MustBuild(t, again)
	testbed.EventsOf(t, s.db, again, 1)

	export := s.mustExport("ann")
	text := protojson.Format(export)
	wantText(t, text, email("ann"), "shown", "later", "setting up", "submit_deployment", "create_person")
	want(t, "a secret is exported", strings.Contains(text, "hidden-"), false)
	seen := map[string]bool{}
	for _, event := range export.GetEvents() {
		want(t, "an event comes twice", seen[event.GetId()], false)
		seen[event.GetId()] = true
		if event.GetActor() != "ann" {
			want(t, "the address of "+event.GetActor(), event.GetAddress(), "")
		}
	}
	fetchedByStaff, err := s.export("root", "ann")
	testbed.Check(t, err)
	withAddress := map[string]bool{}
	for _, event := range fetchedByStaff.GetEvents() {
		withAddress[event.GetActor()] = withAddress[event.GetActor()] || event.GetAddress()+event.GetAddressSalt() != ""
	}
	delete(withAddress, "") // the server's own events
	want(t, "whose addresses staff pass on", fmt.Sprint(withAddress), "map[ann:true root:false]")
	want(t, "who left the one event of an export", s.onlyEvent("export_subject").Actor, "root")
	_, err = s.export("bea", "ann")
	wantText(t, fmt.Sprint(err), "permission_denied")
	s.call("ann", "permission_denied", "EraseSubject", `{"subject": "ann", "issuer": %q}`, testbed.Issuer)
}

func TestErasureHasAReceiptAndIsSafeToRepeat(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		counts := func(receipt testbed.Reply) (text string) {
			for i := range 4 {
				text += receipt.Get(fmt.Sprint("erased.", i, ".count")) + " " + receipt.Get(fmt.Sprint("erased.", i, ".kind")) + "; "
			}
			return text
		}
		const none = "0 persons; 0 contacts; 0 deployments; 0 builds; "
		s.create("zoella")
		s.createContact("zoella")
		lost := s.createContact("zoella")
		s.sql("DELETE FROM contacts WHERE id = $1", lost) // as after a restore of the database
		site, _ := s.As("zoella").DeploySite(t, "Hello")
		s.deleteDeployment(site)
		given, _ := s.As("zoella").DeploySite(t, "Given away")
		s.call("root", "ok", "DeploymentService/TransferDeployment",
			`{"deploymentId": %q, "owner": {"subject": "bea", "issuer": %q}}`, given, testbed.Issuer)
		want(t, "contacts exported", len(s.mustExport("zoella").GetContacts()), 2)
		want(t, "with another issuer", counts(s.call("root", "ok", "EraseSubject", `{"subject": "zoella"}`)), none)

		receipt := s.erase("ok", "zoella")
		want(t, "the receipt", counts(receipt), "1 persons; 2 contacts; 1 deployments; 2 builds; ")
		erasedAt, err := time.Parse(time.RFC3339, receipt.Get("erasedAt"))
		testbed.Check(t, err)
		for i, kept := range []struct {
			kind string
			days int
		}{{"audit_events", 365}, {"old_versions", 30}} {
			until, _ := time.Parse(time.RFC3339, receipt.Get(fmt.Sprint("kept.", i, ".until")))
			want(t, "what stays", receipt.Get(fmt.Sprint("kept.", i, ".kind")), kept.kind)
			want(t, "for how long", until.Sub(erasedAt), time.Duration(kept.days)*24*time.Hour)
		}
		event := testbed.EventsOf(t, s.db, receipt, 1)[0]
		want(t, "the event", event.Result+" "+event.Owner+" "+event.Details.Get("contacts"), "success zoella 2")
		s.wantOnlyInEvents("zoella")
		wantText(t, s.call("bea", "ok", "DeploymentService/GetDeployment", `{"deploymentId": %q}`, given).Body, "Given away")
		want(t, "a repeat", counts(s.erase("ok", "zoella")), none)
	})
}

// wantNothingSealed checks that no secret or unique value is left of any deployment. A search for a text
// can't tell, since those are stored sealed or as digests.
func (s *site) wantNothingSealed() {
	s.t.Helper()
	for _, rows := range []string{
		"secrets WHERE holder NOT IN ('database', 'audit')", "unique_values", "revisions",
		"tickets", "imports",
	} {
		want(s.t, "rows of "+rows, s.count(rows), 0)
	}
}

func TestErasureTakesABundleThatWaitsForItsCheck(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		s.Env = s.Env.With(testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "0"})
		s.restart()
		s.call("root for zoella", "ok", "DeploymentService/ImportMigration", `{"importId": "move", "bundle": "e30="}`)
		s.erase("ok", "bea")
		want(t, "bundles after another's erasure", s.count("secrets WHERE name = 'bundle'"), 1)
		restoreDatabase := s.backUp()

		s.erase("ok", "zoella")
		for _, restore := range []func(){func() {}, restoreDatabase} {
			restore()
			s.wantNothingSealed()
			s.wantOnlyInEvents("zoella")
			want(t, "jobs", s.count("jobs"), 0)
		}
	})
}

func TestTheManualsAccessRequestAndErasure(t *testing.T) {
	t.Parallel()
	s, folder := newSite(t, testbed.SQLite(t)), t.TempDir()
	s.create("alice")
	run := func(procedure, token string) string {
		blocks := testbed.CodeBlocks(t, "reference/personal-data.md", "sh")
		script := exec.Command("sh", "-ec", `gatehouse() { "$BINARY" "$@"; }; `+blocks[slices.IndexFunc(blocks, func(block string) bool {
			return strings.Contains(block, procedure)
		})])
		script.Dir, script.Env = folder, []string{"BINARY=" + testbed.Binary(t), "GATEHOUSE_URL=" + s.URL, "GATEHOUSE_TOKEN=" + token}
		output, _ := script.CombinedOutput() // which has any error
		return string(output)
	}
	wantText(t, run("ExportSubject", "mallory"), "permission_denied")
	want(t, "errors", run("ExportSubject", "alice"), "")
	export, err := os.ReadFile(filepath.Join(folder, "alice.jsonl"))
	testbed.Check(t, err)
	wantText(t, string(export), email("alice"))
	wantText(t, strings.Join(strings.Fields(run("EraseSubject", "root")), ""), `{"kind":"persons","count":1}`)
}

func TestErasureFindsTheProfileOfASignUpThatFailed(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.SQLite(t))
	s.crashAt(true, "CreatePerson", `{"handle": "ann", "email": %q}`, email("ann")) // root's own
	s.sql("UPDATE people SET due = 1")
	testbed.Eventually(t, "the creation to be abandoned", func() bool { return s.count("people WHERE state = 'abandoned'") == 1 })
	wantText(t, s.bucket.Read(t, private.ProfilesFile), email("ann"))
	s.erase("ok", "root")
	want(t, "the profiles", s.bucket.Read(t, private.ProfilesFile), "")
	s.wantFindings()
}

func TestErasureFinishesAfterACrash(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		zoella := s.create("zoella")
		s.createContact("zoella")
		site, _ := s.As("zoella").DeploySite(t, "Hello")
		s.deleteDeployment(site)
		s.crashAt(false, "EraseSubject", `{"subject": "zoella", "issuer": %q}`, testbed.Issuer)
		s.call("root", "not_found", "GetProfile", `{"personId": %q}`, zoella)
		for _, table := range []string{"people", "contacts", "erased_deployments"} {
			s.sql("UPDATE " + table + " SET due = 1 WHERE due > 0")
			testbed.Eventually(t, table+" to be erased", func() bool { return s.count(table+" WHERE state <> 'deleted'") == 0 })
		}
		s.awaitEvent("erase_subject", "unknown")
		s.wantOnlyInEvents("zoella")
		want(t, "three tombstones and the key's copy", strings.Count(s.bucket.Read(t, private.TombstonesFile), "\n"), 4)
	})
}
