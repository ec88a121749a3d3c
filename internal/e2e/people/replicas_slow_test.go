//go:build ops

package people_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gatehouse/gatehouse/internal/people"
	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// Two servers make 1,000 creations, and race each other and a command for each of 500 emails.
func TestTwoServersAndACommandWriteAtOnce(t *testing.T) {
	t.Parallel()
	const emails, callers, imports = 500, 25, 5
	race := func(t *testing.T, s *site) {
		replicas := []*testbed.Gatehouse{s.Gatehouse, s.serve(s.Env)}
		var writers sync.WaitGroup
		var acknowledged sync.Map // id → email
		var created atomic.Int64
		for caller := range 2 * callers {
			writers.Go(func() {
				for i := caller / 2; i < emails; i += callers {
					address := email(fmt.Sprint("aA"[caller%2:][:1], i))
					reply := replicas[caller%2].As("root").Call(t, "PeopleService/CreatePerson",
						`{"handle": "%d-%d", "email": %q}`, caller, i, address)
					if reply.Code() == "ok" {
						acknowledged.Store(reply.Get("person.id"), address)
						created.Add(1)
					} else if reply.Code() != "already_exists" {
						t.Errorf("got %s", reply.Body)
					}
				}
			})
		}
		for round := range imports {
			var lines []string
			for i := round; i < emails; i += 2 * imports {
				lines = append(lines, legacy(fmt.Sprint("a", i), sha1Hash))
			}
			var result people.Imported
			outcome := testbed.Run(t, s.Env, "people", "import", "--json", s.file(lines...))
			if err := json.Unmarshal([]byte(outcome.Stdout), &result); err != nil {
				t.Errorf("%+v", outcome)
			}
			created.Add(int64(result.Imported))
		}
		writers.Wait()

		stored := strings.Count(s.bucket.Read(t, private.ProfilesFile), "\n")
		want(t, "created, live and stored", [3]int{int(created.Load()), s.count("people WHERE state = 'live'"), stored},
			[3]int{emails, emails, emails})
		s.wantFindings()
		for id, address := range acknowledged.Range {
			for _, replica := range replicas {
				testbed.Eventually(t, "each replica to see each write", func() bool {
					return replica.As("root").Call(t, "PeopleService/GetProfile", `{"personId": %q}`, id).Get("profile.email") == address
				})
			}
		}
	}
	t.Run("conditions hold, on SQLite", func(t *testing.T) {
		t.Parallel()
		race(t, newSite(t, testbed.SQLite(t)))
	})
	t.Run("conditions are ignored, on PostgreSQL", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, testbed.PostgreSQL(t))
		s.bucket.Break(testbed.IgnoreConditions)
		race(t, s)
	})
}
