package audit_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/audit/audittest"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func recordAll(ctx context.Context, trail *audit.Trail, events ...audit.Event) (added int, err error) {
	ctx, call := trail.Begin(ctx, audit.Event{Action: "record_events"})
	added, err = audit.RecordAll(ctx, events)
	call.End(err)
	return added, err
}

func TestACallsRecordedEventsStayTogetherWhileAnswersGetLost(t *testing.T) {
	t.Parallel()
	proxy := testbed.StartProxy(t, testbed.PostgreSQL(t))
	f := audittest.New(t, proxy.Settings)
	const calls, each = 8, 700
	// The losses grow further apart, so that a retry gets through however many answers it needs.
	var answers, lost atomic.Int64
	proxy.Lose(func(answer bool, _ []byte) bool {
		if !answer || answers.Add(1) < 13+lost.Load() {
			return false
		}
		answers.Store(0)
		lost.Add(1)
		return true
	})
	var callers sync.WaitGroup
	for call := range calls {
		callers.Go(func() {
			events := make([]audit.Event, each)
			for i := range events {
				events[i] = audit.Event{Action: fmt.Sprint(call), Resource: fmt.Sprint(i)}
			}
			if added, err := recordAll(t.Context(), f.Trail, events...); added != each || err != nil {
				t.Errorf("a call adds %d events, with %v", added, err)
			}
		})
	}
	callers.Wait()
	proxy.Mend()
	f.Flush()
	events := f.Events()
	for i, event := range events {
		if len(events) != calls*each || event.Action != events[i-i%each].Action || event.Resource != fmt.Sprint(i%each) {
			t.Fatalf("event %d of %d is %+v", i, len(events), event)
		}
	}
}

func TestARecordedEventDoesNotTakeThePlaceOfOneInTheOutbox(t *testing.T) {
	audittest.Each(t, func(f *audittest.Fixture) {
		ctx, change := f.Trail.Begin(f.Context(), audit.Event{Action: "change"})
		f.Check(audit.Commit(ctx, nil))
		if added, err := recordAll(f.Context(), f.Trail, audit.Event{ID: change.ID, Action: "a.b"}); added != 0 || err != nil {
			f.Errorf("it adds %d events, with %v", added, err)
		}
		change.End(nil)
		f.WantChain("change success")
	})
}

func TestRecordingFailsWhileTheChainIsLockedAndSaysWhatMayFollow(t *testing.T) {
	t.Parallel()
	f := audittest.New(t, testbed.PostgreSQL(t))
	f.Trail.HoldCalls(time.Millisecond)
	f.Check(f.DB.Transact(t.Context(), func(tx *db.Tx) error {
		_, err := tx.Exec(t.Context(), "UPDATE audit_head SET seq = seq")
		for call, mayFollow := range []bool{true, true, false} { // the backlog has no room for the third
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, failure := recordAll(ctx, f.Trail, make([]audit.Event, 1000)...)
			if cancel(); !db.IsUnavailable(failure) || errors.Is(failure, db.ErrCommitUnknown) != mayFollow {
				t.Errorf("call %d gives %v", call, failure)
			}
		}
		return err
	}))
	if added, err := recordAll(t.Context(), f.Trail, make([]audit.Event, 1000)...); added != 1000 || err != nil {
		t.Errorf("afterwards a call adds %d events, with %v", added, err)
	}
	if all, failed := f.Count("audit_events"), f.Count("audit_events WHERE result = 'error'"); all != 3001 || failed != 1 {
		t.Errorf("the chain has %d events, of which %d say that a call failed", all, failed)
	}
}
