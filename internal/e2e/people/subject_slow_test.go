//go:build ops

package people_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/gate"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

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
