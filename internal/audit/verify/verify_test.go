package verify_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/audit/audittest"
	"github.com/gatehouse/gatehouse/internal/auditapi"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const day = audittest.Day

func TestTheDocumentedVector(t *testing.T) {
	f := audittest.OnSQLite(t)
	page, err := os.ReadFile(testbed.Root("docs", "reference/audit.md"))
	f.Check(err)
	_, vector, _ := strings.Cut(string(page), "\n{\"seq\":1,")
	vector, _, _ = strings.Cut(`{"seq":1,`+vector, "\n")

	report, err := f.VerifyFile(f.Context(), f.File(vector))
	if err != nil || report.Events != 1 || len(report.Problems) > 0 {
		t.Errorf("verifying the vector: %+v, %v", report, err)
	}
	var event audit.Event
	f.Check(json.Unmarshal([]byte(vector), &event))
	event.Hash = event.Link().ComputedHash()
	if event.Hash != report.Hash || event.Hash != audittest.HashOf(event) || !strings.Contains(string(page), audittest.DigestOf(event).String()) {
		t.Errorf("the chain gives the digest %s and the hash %s, and the formula %s", audittest.DigestOf(event), event.Hash, audittest.HashOf(event))
	}
}

func TestVerifyNamesEachProblemOnce(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		f.Expect()
		f.Add(12, 0)
		chain := f.Events()
		chain[8].Actor = "bob"
		hash := audittest.HashOf(chain[8])
		f.Exec("UPDATE audit_events SET actor = 'bob' WHERE seq = 2")
		f.Exec("DELETE FROM audit_events WHERE seq IN (4, 5, 12)")
		f.Exec("UPDATE audit_events SET hash = prev_hash WHERE seq = 7")
		f.Exec("UPDATE audit_events SET actor = 'bob', hash = $1 WHERE seq = 9", hash[:])
		f.Expect("changed 2", "missing 4", "changed 7", "broken_link 10", "missing 12")

		f.Rewrite(chain[:8])
		chain[8].Actor = "alice"
		f.Rewrite(chain)
		f.Expect()
	})
}

func TestAZeroedLastHashDoesNotSpoilTheHeadsFile(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(3, 0)
	chain := f.Events()
	f.Exec("UPDATE audit_events SET hash = zeroblob(32) WHERE seq = 3")
	f.Expect("changed 3")
	f.Expect("changed 3")
	f.Rewrite(chain)
	f.Expect()
}

func TestRowsThatCannotBeScannedAreReported(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		f.Add(8, 0)
		f.Exec("ALTER TABLE audit_events RENAME TO strict")
		f.Exec("CREATE TABLE audit_events AS SELECT * FROM strict")
		f.Exec("UPDATE audit_events SET issuer = NULL WHERE seq = 1")
		f.Exec("UPDATE audit_events SET time = NULL WHERE seq = 2")
		f.Exec("UPDATE audit_events SET hash = NULL WHERE seq = 3")
		f.Exec("INSERT INTO audit_events SELECT * FROM strict WHERE seq = 4")
		f.Exec("INSERT INTO audit_events (id) VALUES ('no sequence number')")
		want := []string{"inserted 0", "changed 1", "changed 2", "changed 3", "inserted 4"}
		if !f.DB.Postgres() {
			f.Exec("UPDATE audit_events SET time = 'noon' WHERE seq = 5")
			f.Exec("UPDATE audit_events SET actor = CAST(actor AS BLOB) WHERE seq = 6")
			f.Exec("UPDATE audit_events SET reason = CAST(x'ff00' AS TEXT) WHERE seq = 7")
			want = append(want, "changed 5", "changed 6", "changed 7")
		}
		f.Expect(want...)
	})
}

func TestProblemsPastTheLimitAreCounted(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(1500, 0)
	f.Exec("UPDATE audit_events SET actor = 'bob' WHERE seq <= 1000")
	if problems := f.Run().Problems; len(problems) != 1000 || problems[999].Count != 0 {
		t.Errorf("1,000 changes are listed as %d", len(problems))
	}
	f.Exec("UPDATE audit_events SET actor = 'bob'")
	problems := f.Run().Problems
	if rest := problems[len(problems)-1]; len(problems) > 1002 || rest.Seq != 1001 || rest.Through != 1500 || rest.Count != 500 {
		t.Errorf("%d problems, the last being %v", len(problems), rest)
	}
	f.Accept()
	f.Expect()
}

func TestAnAcceptedRangeExcusesNoFurtherDamageInsideIt(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(1010, 0)
	f.Exec("UPDATE audit_events SET actor = 'bob' WHERE seq <> 1005")
	f.Accept()
	f.Expect()
	f.Exec("UPDATE audit_events SET actor = 'bob' WHERE seq = 1005")
	f.Expect("changed 1001")
	f.Accept()
	f.Expect()
}

func TestEventsLongWithoutASequenceNumber(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		wait := func(id string, age, due time.Duration) {
			f.Exec("INSERT INTO audit_pending (id, time, due, result) VALUES ($1, $2, $3, 'success')", id, int64(audittest.Ago(age)), int64(audittest.Ago(due)))
		}
		wait("a recent crash", 3*time.Minute, 3*time.Minute)
		wait("an old event, just imported", 100*day, 0)
		f.Expect()
		wait("forgotten", 6*time.Minute, 6*time.Minute)
		f.Expect("unplaced 0")
		f.Exec("UPDATE audit_head SET swept_at = $1", int64(audittest.Ago(time.Minute))) // a large import is being chained
		f.Expect()
		f.Exec("UPDATE audit_head SET swept_at = $1", int64(audittest.Ago(6*time.Minute)))
		f.Accept()
		f.Expect("unplaced 0")
		f.Check(f.Trail.Sweep(f.Context()))
		f.Expect("alarm 2") // the rows are gone, but it was not the service that wrote them
	})
}

func TestAnExportVerifiesWithoutADatabase(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		f.Add(3, 400*day)
		f.Add(4, 0)
		audittest.Refuse(f.Trail, audit.Event{Actor: "<é\u2028\"\x00\xff>", Result: audit.ResultInvalid})
		f.Flush()
		f.Prune()
		head := f.Run()
		lines, heads := f.Export(auditapi.Filter{}), f.File(headsText(f))
		f.Add(1, 0)
		f.Expect() // later heads of its own don't count against an export

		for name, test := range map[string]struct {
			lines, heads, want []string
		}{
			"whole":        {lines, []string{heads}, nil},
			"from Windows": {[]string{"\ufeff" + strings.ReplaceAll(strings.Join(lines, ""), "\n", "\r\n")}, nil, nil},
			"changed":      {[]string{strings.Replace(strings.Join(lines, ""), "alice", "bob", 1)}, nil, []string{"changed 4"}},
			"beheaded":     {lines[1:], nil, []string{"missing 1"}},
			"with a gap":   {slices.Concat(lines[:1], lines[2:]), nil, []string{"missing 5"}},
			"repeated":     {slices.Concat(lines[:2], lines[1:]), nil, []string{"inserted 5"}},
			"cut":          {lines[:4], []string{heads}, []string{"witness_gone 9"}},
		} {
			f.Heads = test.heads
			report, err := f.VerifyFile(f.Context(), f.File(test.lines...))
			if err != nil || !slices.Equal(audittest.Brief(report), test.want) || (test.want == nil && report.Hash != head.Hash) {
				f.Errorf("%s: %q, %v", name, audittest.Brief(report), err)
			}
		}
		for content, want := range map[string]string{
			"": "has no events", lines[0] + "{": "line 2: it is not", `{"id":"x"}`: "not an export",
			strings.Replace(lines[0], `"actor":`, `"actor":"bob","Actor":`, 1): "line 1: it has a field",
		} {
			_, err := f.VerifyFile(f.Context(), f.File(content))
			audittest.WantError(f, err, want)
		}
	})
}

func headsText(f *audittest.Fixture) string {
	text, err := os.ReadFile(f.HeadsFile)
	f.Check(err)
	return string(text)
}

func TestTheLogIsEvidence(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(5, 0)
	lines := strings.Split(f.Stdout.String(), "\n")
	f.Logs = []string{f.File("plain text", `{"msg":"listening","seq":9}`, strings.Repeat("long ", 2<<20), `{"msg":"audit","id":"no sequence number"}`,
		"Jan 1 host gatehouse[7]: "+lines[4], lines[1], lines[1], lines[0], lines[3][:90])}
	if report := f.Run(); report.Sightings != 4 || len(report.Problems) > 0 {
		t.Errorf("got %+v, want 4 lines that agree", report)
	}
	f.Check(os.Remove(f.HeadsFile))
	f.Rewrite(slices.Delete(f.Events(), 1, 2))
	f.Expect("witness_differs 2", "witness_gone 5")

	f.Logs = []string{f.File("\x1f\x8b compressed, perhaps")}
	_, err := f.Verify(f.Context(), f.DB)
	audittest.WantError(t, err, "vouch for nothing")
}

func TestBadHeadsAreNamedByLine(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(1, 0)
	f.Expect()
	head := headsText(f)
	for _, bad := range []string{
		"nonsense", "{}", "null", head[:40], `{"seq":"1"}`, strings.Replace(head, `"hash":"`, `"hash":"0`, 1),
		strings.Replace(head, "365d", "long", 1), strings.Repeat(" ", 5<<20) + head,
	} {
		f.Heads = []string{f.File(head, bad)}
		_, err := f.Verify(f.Context(), f.DB)
		audittest.WantError(t, err, f.Heads[0]+": line 3: ")
	}
	f.Heads = []string{f.File(strings.Repeat(" ", 4<<20-len(head)) + head)}
	f.Expect()

	f.Check(os.WriteFile(f.HeadsFile, []byte(head+"nonsense"), 0o600))
	_, err := f.Verify(f.Context(), f.DB)
	audittest.WantError(t, err, f.HeadsFile+": line 2: ")
}

func TestATornLastHeadIsDropped(t *testing.T) {
	f := audittest.OnSQLite(t)
	f.Add(1, 0)
	f.Expect()
	head := headsText(f)
	for tail, want := range map[string]int{head[:1]: 2, head[:70]: 2, head[:70] + "\x00\x00": 2, "\x00\x00": 2, strings.TrimSpace(head): 3} {
		f.Check(os.WriteFile(f.HeadsFile, []byte(head+tail), 0o600))
		f.Expect()
		if got := f.Run().Sightings; got != int64(want) {
			t.Errorf("after the tail %q the file has %d heads, want %d", tail, got, want)
		}
	}
}

func TestARestoredBackupIsAProblemUntilAccepted(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		f.Add(3, 0)
		f.Expect()
		f.Add(3, 0)
		f.Expect()
		f.CutAfter(f.Events()[3])
		f.Expect("witness_gone 6")

		// An acceptance that only the database knows of.
		audittest.Refuse(f.Trail, audit.Event{Origin: audit.OriginSystem, Action: "audit_accept", Result: audit.ResultSuccess, Reason: "trust me"})
		f.Add(2, 0)
		f.Expect("witness_differs 6")

		f.Accept()
		chain := f.Events()
		if last := chain[7]; last.Action != "audit_accept" || last.Origin != audit.OriginSystem || last.Reason != "restored Monday's backup" {
			f.Errorf("the chain ends with %+v", last)
		}
		f.Logs = []string{f.File(f.Stdout.String())} // it has both histories
		f.Expect()

		// What the loss didn't touch is still guarded, and so is the acceptance itself.
		f.Logs = nil
		f.CutAfter(chain[6])
		f.Expect("witness_gone 8")
		chain[0].Actor = "bob"
		f.Rewrite(chain)
		f.Expect("witness_differs 3", "witness_differs 4", "witness_differs 7", "witness_differs 8", "unaccepted_loss 8")
	})
}

func TestAcceptingOneChangeDoesNotAcceptTheNext(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		f.Add(6, 0)
		f.Exec("UPDATE audit_events SET actor = 'bob' WHERE seq = 2")
		f.Exec("DELETE FROM audit_events WHERE seq IN (4, 6)")
		f.Insert(audit.Event{Seq: 7, ID: "forged"})
		f.Accept()
		f.Expect()
		f.Exec("UPDATE audit_events SET actor = 'carol' WHERE seq = 2")
		f.Exec("DELETE FROM audit_events WHERE seq = 3")
		f.Expect("changed 2", "missing 3")

		for _, reason := range []string{" ", strings.Repeat("x", audit.MaxReasonBytes+1)} {
			_, err := f.Acceptance().Accept(f.Context(), reason)
			audittest.WantError(f, err, fmt.Sprint(audit.MaxReasonBytes, " bytes"))
		}
	})
}
