package edge

import (
	"cmp"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	rpc "github.com/gatehouse/gatehouse/clients/go/gatehousev1/gatehousev1connect"
	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/gate"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestEveryProcedure(t *testing.T) {
	t.Parallel()
	for _, method := range testbed.Contract() {
		t.Run(string(method.Name()), func(t *testing.T) {
			t.Parallel()
			walkThrough(t, method, testbed.SQLite(t), nil)
		})
	}
}

// walkThrough starts a server, takes one procedure through each step of the walk, and stops the server.
func walkThrough(t *testing.T, method protoreflect.MethodDescriptor, settings db.Settings, env testbed.Env) {
	env = env.With(testbed.Env{"GATEHOUSE_METRICS_LISTEN": "127.0.0.1:0"})
	w := walk{rig: start(t, settings, env), method: method, policy: gate.PolicyOf(method)}
	w.makeFixtures(t)
	if w.policy.GetAccess() != pb.Access_ACCESS_PUBLIC {
		w.denialStopsTheHandler(t)
		w.strangerReachesNothing(t)
	}
	w.allowedCallHasItsEvent(t)
	w.markersStayOut(t)
}

// A walk holds one procedure to the rules that all share, starting from the example in its policy.
type walk struct {
	rig
	method  protoreflect.MethodDescriptor
	policy  *pb.Policy
	example string
	owned   []string // the ids of the fixtures, which are all the admin's
}

// idStem and one more letter stand for an id in an example.
const idStem = "0194b0c2-7a10-7c3e-9b55-00000000000"

// makeFixtures makes the things that the example names, or that a list could show.
func (w *walk) makeFixtures(t *testing.T) {
	admin, name := w.As(testbed.Admin), string(w.method.Name())
	w.example = w.policy.GetExample()
	needs := func(letter string) bool {
		return strings.Contains(w.example, idStem+letter) || strings.HasPrefix(name, "List") &&
			w.policy.GetAccess() != pb.Access_ACCESS_PUBLIC
	}
	use := func(letter, id string) {
		w.example, w.owned = strings.ReplaceAll(w.example, idStem+letter, id), append(w.owned, id)
	}
	create := func(kind string) string {
		method := testbed.Method(protoreflect.Name("Create" + kind))
		reply := admin.Post(t, method, "json", []byte(gate.PolicyOf(method).GetExample())).Expect(t, "ok")
		return reply.Get(strings.ToLower(kind) + ".id")
	}
	if needs("d") || needs("b") {
		deployment, build := admin.DeploySite(t, "Hello")
		use("d", deployment)
		use("b", build)
	}
	if needs("c") {
		use("c", create("Contact"))
	}
	if needs("a") || name == "FindPersonByEmail" || name == "Unsubscribe" {
		use("a", create("Person"))
	}
	if name == "ClaimLegacyAccount" {
		key, err := pbkdf2.Key(sha256.New, "the old password", []byte("salt"), 1000, sha256.Size)
		testbed.Check(t, err)
		file, hash := filepath.Join(t.TempDir(), "people.csv"), "pbkdf2_sha256$1000$salt$"+base64.StdEncoding.EncodeToString(key)
		testbed.Check(t, os.WriteFile(file, []byte("username,email,password\nbob,bob@example.com,"+hash), 0o600))
		testbed.MustRun(t, w.Env, "people", "import", file)
	}
	if name == "Unsubscribe" {
		admin.MustCall(t, "PeopleService/UpdateProfile", `{"personId": %q, "newsletterOptIn": true}`, w.owned[0])
		stream, err := rpc.NewPeopleServiceClient(admin.Connect()).ExportNewsletter(t.Context(), &pb.ExportNewsletterRequest{})
		testbed.Check(t, err)
		defer stream.Close()
		page, err := stream.Receive()
		testbed.Check(t, err)
		w.example = fmt.Sprintf(`{"token": %q}`, page.GetSubscribers()[0].GetUnsubscribeToken())
	}
}

// strangerReachesNothing has another customer call, before a callback that goes by the question alone.
func (w walk) strangerReachesNothing(t *testing.T) {
	namesAThing := strings.Contains(w.policy.GetExample(), idStem)
	if !namesAThing && !w.policy.GetNeedsAdmin() && w.policy.GetAccess() == pb.Access_ACCESS_CHANGE {
		return // it creates something of the caller's own
	}
	before := w.everythingStored(t)
	for _, request := range bothCodecs(t, w.method, w.example) {
		reply := w.As("mallory").Post(t, w.method, request.codec, request.body)
		if namesAThing || w.policy.GetNeedsAdmin() {
			equal(t, "the stranger's event", w.event(t, reply.Expect(t, "permission_denied")).Actor, "mallory")
		}
		if namesAThing {
			equal(t, "the owner in the question", w.question().Get("scope.owner.subject"), testbed.Admin)
		}
		if slices.ContainsFunc(w.owned, func(id string) bool { return strings.Contains(reply.Body, id) }) {
			t.Errorf("a stranger sees %s", reply.Body)
		}
	}
	equal(t, "data after a stranger's calls", w.everythingStored(t), before)
}

func (w walk) denialStopsTheHandler(t *testing.T) {
	defer w.panel.Decide(testbed.OwnersOnly)
	answers := map[string][]*pb.Answer{
		"permission_denied": {{Subject: "mallory", Admin: true}},
		"unauthenticated":   {{}},
		"unavailable":       {{Allowed: true, Admin: true, Subject: "nul\x00"}},
	}
	if w.policy.GetNeedsAdmin() {
		answers["permission_denied"] = append(answers["permission_denied"], &pb.Answer{Allowed: true, Subject: "mallory"})
	}
	before := w.everythingStored(t)
	for code, variants := range answers {
		for _, answer := range variants {
			w.panel.Decide(func(*pb.Question) *pb.Answer { return answer })
			for _, request := range bothCodecs(t, w.method, w.example) {
				event := w.event(t, w.As(testbed.Admin).Post(t, w.method, request.codec, request.body).Expect(t, code))
				equal(t, "result", event.Result, audit.ResultDenied)
				equal(t, "action", event.Action, w.question().Get("action"))
			}
		}
	}
	equal(t, "data after denials", w.everythingStored(t), before)
}

// everythingStored renders each table but the trail's, and each file of sites and personal data.
func (w walk) everythingStored(t *testing.T) string {
	tables := slices.DeleteFunc(testbed.Tables(t, w.db), func(table string) bool { return strings.HasPrefix(table, "audit_") })
	content := strings.Split(testbed.Dump(t, w.db, tables...), "\n")
	testbed.Check(t, filepath.WalkDir(w.Env["GATEHOUSE_DATA_DIR"], func(path string, _ fs.DirEntry, _ error) error {
		if extension := filepath.Ext(path); extension == ".html" || extension == ".jsonl" {
			data, _ := os.ReadFile(path)
			content = append(content, path+string(data))
		}
		return nil
	}))
	slices.Sort(content)
	return strings.Join(content, "\n")
}

// examplesThatFail are those that can't succeed on the fixtures, with the code that their handler gives.
var examplesThatFail = map[protoreflect.Name]string{
	"CancelBuild":        "failed_precondition", // the build has ended
	"MoveDeployment":     "invalid_argument",    // there is no such target
	"TakeBuildSecret":    "failed_precondition", // the build has none
	"ImportMigration":    "invalid_argument",    // the bundle is empty
	"UndeleteDeployment": "failed_precondition", // no delete is waiting
}

func (w walk) allowedCallHasItsEvent(t *testing.T) {
	var reply testbed.Reply
	testbed.Eventually(t, "an outcome", func() bool {
		reply = w.As(testbed.Admin).Post(t, w.method, "json", []byte(w.example))
		if !w.isStillChecking(reply) {
			return true
		}
		w.noEvent(t, reply)
		return false
	})
	reply.Expect(t, cmp.Or(examplesThatFail[w.method.Name()], "ok"))
	if w.policy.GetAccess() == pb.Access_ACCESS_PUBLIC {
		equal(t, "questions about a public procedure", w.asked(), 0)
	}
	w.checkEvents(t, reply)
}

func (w walk) isStillChecking(reply testbed.Reply) bool {
	return w.method.Name() == "ImportMigration" && reply.Code() == "ok" && reply.Get("deployment") == ""
}

// checkEvents holds an allowed call to the rule: one event for a change or an invalid request, else none.
func (w walk) checkEvents(t *testing.T, reply testbed.Reply) {
	t.Helper()
	want, ok := map[string]string{"ok": audit.ResultSuccess, "invalid_argument": audit.ResultInvalid}[reply.Code()]
	if !ok {
		want = audit.ResultError
	}
	if w.policy.GetPersonal() && want == audit.ResultSuccess {
		return // a staff read has an event only if it is the first, and about someone else; see e2e/audit
	}
	access := w.policy.GetAccess()
	if access == pb.Access_ACCESS_PUBLIC || access == pb.Access_ACCESS_READ && want != audit.ResultInvalid ||
		w.isStillChecking(reply) {
		w.noEvent(t, reply)
		return
	}
	event := w.event(t, reply)
	if event.Result != want && (reply.Code() != "permission_denied" || event.Result != audit.ResultDenied) {
		t.Errorf("the answer %s has the event %+v", reply.Body, event)
	}
	equal(t, "actor", event.Actor+" at "+event.Issuer, testbed.Admin+" at "+testbed.Issuer)
	if want == audit.ResultInvalid {
		equal(t, "reason", event.Reason, reply.Get("message"))
	}
}

var metricsAddress = regexp.MustCompile(`"serving metrics","address":"([^"]+)"`)

// metrics returns the server's metrics, and its count of the procedure's calls by their code.
func (w walk) metrics(t *testing.T) (text string, calls map[string]int) {
	address := metricsAddress.FindStringSubmatch(w.Stderr.String())[1]
	text, calls = send(t, testbed.Caller{URL: "http://" + address}, http.MethodGet, "/metrics", "").Body, map[string]int{}
	series := regexp.MustCompile(`gatehouse_calls_total\{code="(\w+)",procedure="` + testbed.Path(w.method) + `"\} (\d+)`)
	for _, found := range series.FindAllStringSubmatch(text, -1) {
		calls[found[1]], _ = strconv.Atoi(found[2]) // it is all digits
	}
	return text, calls
}

func (w walk) markersStayOut(t *testing.T) {
	_, wantCalls := w.metrics(t)
	for _, request := range marked(t, w.method, w.example) {
		reply := w.As(testbed.Admin).Post(t, w.method, request.codec, request.body)
		wantCalls[reply.Code()]++
		if reply.Code() != "ok" {
			holdsNoMarker(t, "an error", reply.Body)
		}
		if reply.Code() == "internal" || request.breaksContract && reply.Code() != "invalid_argument" {
			t.Errorf("%q gives %s", request.body, reply.Body)
		}
		if request.breaksContract || reply.Code() != "ok" {
			w.checkEvents(t, reply)
		}
	}

	// A call is counted just after its answer has left.
	var metrics string
	testbed.Eventually(t, "the metrics to count each call by its code", func() bool {
		var calls map[string]int
		metrics, calls = w.metrics(t)
		for code, want := range wantCalls {
			if calls[code] < want {
				return false
			}
		}
		return true
	})
	equal(t, "exit status", w.Stop(syscall.SIGTERM), 0)
	holdsNoMarker(t, "the metrics", metrics)
	holdsNoMarker(t, "the log", w.Stderr.String())
	lines, events := w.Stdout.String(), testbed.Events(t, w.db)
	if w.method.Name() == "TransferDeployment" { // the identity that it names becomes the owner, which events record
		lines = ownerInLine.ReplaceAllString(lines, "")
		for i := range events {
			events[i].Owner, events[i].OwnerIssuer = "", ""
		}
	}
	holdsNoMarker(t, "the audit log", lines)
	holdsNoMarker(t, "the chain", fmt.Sprint(events))
}

var ownerInLine = regexp.MustCompile(`"owner(_issuer)?":"[^"]*"`)
