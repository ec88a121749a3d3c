package jobs

import (
	"context"

	"github.com/gatehouse/gatehouse/internal/db"
)

// Claim makes one claim, as a process does that has all its slots free, or only none for fullOwner.
func (p *Pool) Claim(ctx context.Context, fullOwner *string) (*Job, error) {
	free := room{lowest: Background}
	if fullOwner != nil {
		free.lowestOf = map[string]Priority{*fullOwner: Urgent}
	}
	if p.Has != nil {
		free.has = p.Has()
	}
	return p.claim(ctx, free)
}

// Rescue is the last step of a sweep, which has checked the database's clock at a time.
func (p *Pool) Rescue(ctx context.Context, checked db.Micros) error { return p.rescue(ctx, checked) }
