package people_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

var (
	failing = testbed.Refuse(http.StatusInternalServerError, "InternalError")
	denying = testbed.Refuse(http.StatusForbidden, "AccessDenied")
)

func wantReason(t *testing.T, reply testbed.Reply, reason string) {
	t.Helper()
	detail, _ := base64.RawStdEncoding.DecodeString(reply.Get("details.0.value"))
	wantText(t, string(detail), reason)
}

func (s *site) awaitAlert(words string) {
	s.t.Helper()
	testbed.Eventually(s.t, "the alert "+words, func() bool { return s.alerts.Contains(words) })
}

func TestPutThatCannotBeSettled(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		s.bucket.Break(testbed.OnPuts(".jsonl", testbed.Refuse(http.StatusPreconditionFailed, "PreconditionFailed")))
		conflict := s.call("root", "aborted", "CreatePerson", `{"handle": "ann", "email": %q}`, email("ann"))
		wantReason(t, conflict, "private_store_conflict")
		s.wantEvent(conflict, "error")

		s.bucket.Break(testbed.ApplyThen(denyingReads))
		orphan := s.wantEvent(s.call("root", "unavailable", "CreatePerson", `{"handle": "ann", "email": %q}`, email("ann")),
			"unknown")
		s.bucket.Mend()
		testbed.EndLeases(t, s.db)
		s.wantFindings("orphan_profile " + orphan)
		s.create("ann") // the orphan gives way
		s.wantFindings()
	})
}

func denyingReads(w http.ResponseWriter, r *http.Request, provider http.Handler) {
	if r.Method == http.MethodGet {
		denying(w, r, provider)
	} else {
		failing(w, r, provider)
	}
}

// crashAt kills the server at its put of the profiles, before or after that arrives, and starts another.
func (s *site) crashAt(applied bool, procedure, body string, args ...any) {
	dying := s.Gatehouse
	fault := testbed.BucketFault(func(http.ResponseWriter, *http.Request, http.Handler) { dying.Stop(syscall.SIGKILL) })
	if applied {
		fault = testbed.ApplyThen(fault)
	}
	s.bucket.Break(testbed.OnPuts(private.ProfilesFile, fault))
	if reply, err := s.As("root").Send(http.MethodPost, "/gatehouse.v1.PeopleService/"+procedure,
		strings.NewReader(fmt.Sprintf(body, args...))); err == nil {
		s.t.Fatalf("the call had an answer: %+v", reply)
	}
	dying.Wait()
	s.bucket.Mend()
	testbed.EndLeases(s.t, s.db)
	s.sql("UPDATE audit_pending SET due = 0")
	s.Gatehouse = s.serve(s.Env)
}

func TestCreationThatLosesItsHandleLeavesNothing(t *testing.T) {
	eachSite(t, func(_ *testing.T, s *site) {
		bea := s.create("bea")
		s.bucket.Break(testbed.OnPuts(private.ProfilesFile, func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
			s.sql("UPDATE people SET handle_key = 'ann' WHERE id = $1", bea)
			provider.ServeHTTP(w, r)
		}))
		s.wantEvent(s.call("root", "already_exists", "CreatePerson", `{"handle": "ann", "email": %q}`, email("ann")), "error")
		s.wantFindings()
	})
}
