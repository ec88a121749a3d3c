package people_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/clients/go/gatehousev1/gatehousev1connect"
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
