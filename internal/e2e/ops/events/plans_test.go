//go:build ops

package events_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

// A node is a step of a plan, as PostgreSQL explains it in JSON.
type node struct {
	Type      string `json:"Node Type"`
	Table     string `json:"Relation Name"`
	Index     string `json:"Index Name"`
	Condition string `json:"Index Cond"`
	Filter    string
	Plans     []node
}

// smallTables have a row or a few, however large the installation is.
var smallTables = []string{"audit_head", "audit_anchor", "audit_retention", "audit_trees", "audit_webhook", "private_files"}

// smallIndexes have an entry for each slot, and for each deployment that staff must look at.
var smallIndexes = []string{"builds_running", "deployments_held"}

// rareRows matches a condition that few rows meet, so that a walk in order of id may pass all the others.
var rareRows = regexp.MustCompile(`\bstate = [45]\b|\bheld_at <> 0`)

// wholeReads lists the steps that read all of a table or an index. first has each index's first column.
// A step just below a limit that has no condition reads only one end.
func (n node) wholeReads(first map[string]string, parent string) (reads []string) {
	seeks := regexp.MustCompile(`\(` + regexp.QuoteMeta(first[n.Index]) + `\b`).MatchString(strings.ReplaceAll(n.Condition, `"`, ""))
	switch {
	case slices.Contains(smallTables, n.Table), slices.Contains(smallIndexes, n.Index):
	case n.Type == "Seq Scan", rareRows.MatchString(n.Filter), n.Index != "" && !seeks && (parent != "Limit" || n.Condition != ""):
		reads = append(reads, fmt.Sprintln(n.Type, n.Table, n.Index, n.Condition, n.Filter))
	}
	for _, child := range n.Plans {
		reads = append(reads, child.wholeReads(first, n.Type)...)
	}
	return reads
}

// A connection keeps a plan while its tables grow, so the plans that are made for empty or small tables must scale.
func TestNoHotStatementReadsAWholeTableWheneverStatisticsWereTaken(t *testing.T) {
	const rounds = 30
	postgres := testbed.StartPostgres(t)
	settings := postgres.NewDatabase(t)
	g, _ := testbed.Start(t, settings, testbed.Env{"GATEHOUSE_DATABASE_POOL_SIZE": "2", "GATEHOUSE_CALLER_RATE": "0"})
	g.Stop(syscall.SIGTERM)
	database := sqlx.MustOpen("pgx", settings.DatabaseURL) // which migrates nothing
	defer database.Close()
	database.SetMaxIdleConns(0) // so that a restart breaks none
	for _, setting := range []string{
		"logging_collector = on", "log_destination = jsonlog", "autovacuum = off", "fsync = off", "shared_preload_libraries = auto_explain",
	} {
		database.MustExecContext(t.Context(), "ALTER SYSTEM SET "+setting)
	}
	postgres.Stop()
	postgres.Start(t)
	for _, setting := range []string{"log_min_duration = 0", "log_format = json", "log_nested_statements = on"} {
		database.MustExecContext(t.Context(), "ALTER ROLE postgres SET auto_explain."+setting)
	}

	g = testbed.Serve(t, g.Env)
	admin := g.As(testbed.Admin)
	for range 2 { // on empty tables, and on those that the first time has left
		database.MustExecContext(t.Context(), "VACUUM ANALYZE")
		for round := range rounds {
			alice := g.As(fmt.Sprint("alice", round%3))
			id, _ := alice.DeploySite(t, "Hello")
			alice.MustCall(t, "DeploymentService/UpdateDeployment", `{"deploymentId": %q, "name": "n"}`, id)
			alice.MustCall(t, "DeploymentService/GetDeployment", `{"deploymentId": %q}`, id)
			alice.MustCall(t, "AuditService/ListDeploymentEvents", `{"deploymentId": %q}`, id)
			admin.MustCall(t, "BuildService/ListBuilds", `{"state": "BUILD_STATE_FAILED"}`)
			admin.MustCall(t, "BuildService/ListBuilds", `{"state": "BUILD_STATE_CANCELED"}`)
			admin.MustCall(t, "DeploymentService/ListDeployments", `{"held": true}`)
			alice.Call(t, "AuditService/GetChainHead", `{}`).Expect(t, "permission_denied")
			admin.MustCall(t, recordEvents, `{"events": [{"action": "a.b"}, {"action": "a.b"}, {"action": "a.b"}]}`)
		}
	}
	g.Stop(syscall.SIGTERM)

	var log string
	var indexes []struct{ Name, First string }
	testbed.Check(t, database.GetContext(t.Context(), &log, "SELECT pg_read_file(pg_current_logfile('jsonlog'))"))
	testbed.Check(t, database.SelectContext(t.Context(), &indexes,
		"SELECT indexrelid::regclass::text AS name, pg_get_indexdef(indexrelid, 1, true) AS first FROM pg_index"))
	first := map[string]string{}
	for _, index := range indexes {
		first[index.Name] = strings.Trim(index.First, `"`)
	}
	runs, faults := map[string]int{}, map[string][]string{}
	for line := range strings.Lines(log) {
		var entry struct{ Message string }
		var explained struct {
			Query string `json:"Query Text"`
			Plan  node
		}
		_ = json.Unmarshal([]byte(line), &entry) // the last line may not be whole yet
		if _, plan, isPlan := strings.Cut(entry.Message, "plan:"); isPlan && !strings.Contains(plan, "pg_stat_activity") {
			testbed.Check(t, json.Unmarshal([]byte(plan), &explained))
			runs[explained.Query]++
			faults[explained.Query] = append(faults[explained.Query], explained.Plan.wholeReads(first, "")...)
		}
	}
	hot := 0
	for query, count := range runs {
		if count < 2*rounds {
			continue
		}
		if hot++; len(faults[query]) > 0 {
			t.Errorf("%.400s\nreads all of: %s", query, slices.Compact(slices.Sorted(slices.Values(faults[query]))))
		}
	}
	if hot < 20 {
		t.Errorf("only %d statements were seen", hot)
	}
}
