//go:build ops

package formats

import (
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

var freezeAs = flag.String("freeze", "", "store what this version writes, in a new folder of testdata")

// TestFreeze stores a small installation and a bundle, and opens it again. Without the flag it does so
// in a scratch folder, so that it still works on the day that it is needed.
func TestFreeze(t *testing.T) {
	t.Parallel()
	version := t.TempDir()
	if *freezeAs != "" {
		version = testbed.Root("internal/e2e/formats/testdata", *freezeAs)
		testbed.Check(t, os.Mkdir(version, 0o755))
	}
	testbed.EachEmptyDatabase(t, func(t *testing.T, settings db.Settings) {
		folder := folderOf(version, settings)
		write := func(content []byte, err error, path ...string) {
			testbed.Check(t, err)
			testbed.Check(t, os.WriteFile(filepath.Join(path...), content, 0o644))
		}
		ancient := `{"id": "ancient", "time": "1990-01-01T00:00:00Z", "result": "success"}`
		importLines(t, testbed.EnvFor(settings).With(testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "0"}), "audit", ancient)
		hook := startWebhook(t)
		// No answer that is recorded may have a health, which each later check would change.
		server, panel := testbed.Start(t, settings,
			keepAll.With(guardedAPI(t)).With(testbed.Env{"GATEHOUSE_HEALTH_CONCURRENCY": "0"}))
		panel.Decide(testbed.OwnersByName)
		testbed.Eventually(t, "the ancient event to be pruned", func() bool {
			return !strings.Contains(testbed.MustRun(t, server.Env, "audit", "export"), "ancient")
		})
		frozen, bundle := populate(t, server)
		server.Stop(syscall.SIGTERM)
		server = testbed.Serve(t, server.Env.With(hook.env).With(testbed.Env{"GATEHOUSE_HEALTH_CONCURRENCY": "4"}))
		database := testbed.Open(t, settings)
		testbed.Eventually(t, "a day's usage", func() bool {
			return testbed.Count(t, database, "usage_days WHERE deployment = $1 AND figures LIKE '%visits%'", frozen.Third.Linked) == 1
		})
		monitor(t, server, filepath.Join(folder, "monitor"), frozen.LogKey)
		testbed.Eventually(t, "the webhook's cursor", func() bool {
			return testbed.Count(t, database, "audit_webhook WHERE seq >= (SELECT seq FROM audit_head)") == 1
		})
		evidence := testbed.MustRun(t, server.Env, "audit", "export", "--proofs", "--owner", "alice")
		server.Stop(syscall.SIGTERM)
		export := testbed.MustRun(t, server.Env, "audit", "export")
		testbed.MustRun(t, server.Env, "audit", "verify")
		stopTheClock(t, database)
		testbed.Check(t, database.Close()) // which folds SQLite's log into its one file

		testbed.Check(t, os.CopyFS(filepath.Join(folder, "data"), os.DirFS(settings.DataDir)))
		write([]byte(export), nil, folder, "export.jsonl")
		write([]byte(evidence), nil, folder, "evidence.jsonl")
		encoded, err := json.MarshalIndent(frozen, "", " ")
		write(encoded, err, folder, "record.json")
		empty := testbed.EmptySQLite
		if settings.Postgres() {
			dump, err := exec.Command(testbed.SharedPostgres(t).Program("pg_dump"), "--inserts", "--no-owner",
				settings.DatabaseURL).Output()
			commentsAndPsqlCommands := regexp.MustCompile(`(?m)^(--|\\).*\n+`)
			write(commentsAndPsqlCommands.ReplaceAll(dump, nil), err, folder, "dump.sql")
			empty = testbed.EmptyPostgreSQL
		} else {
			write(bundle, nil, version, "bundle")
		}
		write([]byte(laterLog(t, server.Env)), nil, folder, "later.jsonl")
		openWhole(t, version, empty(t))
	})
}

func populate(t *testing.T, server *testbed.Gatehouse) (frozen record, bundle []byte) {
	alice, root := server.As("alice"), server.As(testbed.Admin)
	alice.DeploySite(t, "Grüße")
	deleted, _ := alice.DeploySite(t, "Gone")
	alice.MustBuild(t, alice.Call(t, "DeploymentService/DeleteDeployment", `{"deploymentId": %q}`, deleted))
	kept := alice.Call(t, "DeploymentService/SubmitDeployment", keyed)
	alice.MustBuild(t, kept)
	frozen.Deployment = kept.Get("deployment.id")
	moved := root.Call(t, "DeploymentService/SubmitDeployment", keyed)
	root.MustBuild(t, moved)
	exported := root.MustCall(t, "DeploymentService/ExportMigration", `{"deploymentId": %q}`, moved.Get("deployment.id"))
	bundle, err := base64.StdEncoding.DecodeString(exported.Get("bundle"))
	testbed.Check(t, err)

	server.As("mallory").Call(t, "DeploymentService/GetCredentials",
		`{"deploymentId": %q}`, frozen.Deployment).Expect(t, "permission_denied")
	alice.Call(t, "DeploymentService/UpdateDeployment", `{"name": 7}`).Expect(t, "invalid_argument")
	alice.MustCall(t, "ContactService/CreateContact",
		`{"details": {"name": "Alice", "email": "alice@example.com", "street": ["1 High Street"]}}`)
	person := root.MustCall(t, "PeopleService/CreatePerson",
		`{"handle": "alice", "email": "alice@example.com", "newsletterOptIn": true}`).Get("person.id")
	frozen.Person = person
	const legacy = `{"handle": %q, "email": "%[1]s@example.com", "passwordHash": "%x"}`
	hash := sha1.Sum([]byte(oldPassword))
	importLines(t, server.Env, "people", erasedLine, fmt.Sprintf(legacy, "bob", hash), fmt.Sprintf(legacy, "carol", hash))

	// Tombstones of each kind: a claim, a deletion, an erased deployment and a withdrawn consent.
	zoe := server.As("zoe")
	var imported testbed.Reply
	testbed.Eventually(t, "the server to see the import", func() bool {
		imported = root.Call(t, "PeopleService/FindPersonByEmail", `{"email": "zoe@example.com"}`)
		return imported.Code() == "ok"
	})
	gone, _ := zoe.DeploySite(t, "Erased")
	zoe.MustBuild(t, zoe.Call(t, "DeploymentService/DeleteDeployment", `{"deploymentId": %q}`, gone))
	root.MustCall(t, "PeopleService/EraseSubject", `{"subject": "zoe", "issuer": %q}`, testbed.Issuer)
	root.MustCall(t, "PeopleService/DeletePerson", `{"personId": %q}`, imported.Get("person.id"))
	root.MustCall(t, "PeopleService/ClaimLegacyAccount", `{"handle": "carol", "password": %q}`, oldPassword)
	root.MustCall(t, "PeopleService/UpdateProfile", `{"personId": %q, "newsletterOptIn": false}`, person)

	// Two revisions that differ in a secret, a unique value, and labels.
	first := alice.Call(t, "DeploymentService/SubmitDeployment", hosted)
	alice.MustBuild(t, first)
	frozen.Hosted = first.Get("deployment.id")
	alice.MustBuild(t, alice.Call(t, "DeploymentService/SubmitDeployment",
		`{"deploymentId": %q, %s`, frozen.Hosted, strings.Replace(hosted[1:], "the-password", "another", 1)))
	root.MustCall(t, "DeploymentService/UpdateDeployment", `{"deploymentId": %q, "labels": {"plan": "pro"}}`, frozen.Hosted)

	root.MustCall(t, "AuditService/RecordEvents", invoice)
	testbed.MustRun(t, server.Env, "audit", "hold", "--reason", "A lawsuit")
	frozen.LogKey = root.MustCall(t, "CatalogService/GetServerInfo", `{}`).Get("logKey")
	frozen.Checkpoint = root.MustCall(t, "AuditService/GetCheckpoint", `{}`).Get("checkpoint")
	frozen.Third = populateThird(t, server, frozen.Deployment)

	add := func(procedure, request string, args ...any) { frozen.Calls.Add(t, root, procedure, request, args...) }
	add("DeploymentService/ListDeployments", `{}`)
	add("DeploymentService/ListDeployments", `{"labels": {"plan": "pro"}, "name": "SHO"}`)
	for _, id := range []string{frozen.Deployment, deleted, gone} {
		add("DeploymentService/GetDeployment", `{"deploymentId": %q}`, id)
	}
	add("DeploymentService/ListDeployments", `{"target": "eu2"}`)
	add("DeploymentService/ListDeployments", `{"held": true}`)
	add("DeploymentService/ListRevisions", `{"deploymentId": %q}`, frozen.Hosted)
	add("BuildService/ListBuilds", `{}`)
	add("ContactService/ListContacts", `{}`)
	add("PeopleService/GetPerson", `{"personId": %q}`, person)
	add("PeopleService/GetProfile", `{"personId": %q}`, person)
	add("AuditService/SearchAuditEvents", `{}`)
	add("AuditService/GetChainHead", `{}`)
	return frozen, bundle
}
