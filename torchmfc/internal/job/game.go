package job

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

// judgeGame adds the exploitability to the evaluation of a game, and returns the verdict that follows from it.
func judgeGame(ctx context.Context, e *engine.Engine, r *policy.Stored, v *result.Evaluation, verdict result.Verdict) (_ result.Verdict, err error) {
	s, log := r.Manifest.Settings, zerolog.Ctx(ctx)
	log.Info().Msg("measuring the exploitability")
	if v.Exploitability, err = r.Exploitability(ctx, e, train.InMemory, graph.Size{}, s.SeedOrZero()); err != nil {
		return verdict, fmt.Errorf("measuring the exploitability: %w", err)
	}
	verdict = verdict.Contested(*v.Exploitability, fmt.Sprintf("run the same command with --budget %.3g to train on", 4*cmp.Or(s.Budget, 1)))
	if x := v.Exploitability; verdict.Stopped == result.Completed && x.Mean-2*x.Stderr > 1e-2*math.Abs(v.Cost.Mean) {
		log.Warn().Msg("an agent can save over 1% of the cost by leaving the policy, so it is no equilibrium yet; a larger --iterations carries on")
	} else if verdict.Stopped == result.Converged && verdict.Advice != "" {
		log.Warn().Msg(verdict.Advice)
	}
	return verdict, nil
}

// warnOfUnmoved names the terms of a game's cost that play no part in its equilibrium.
func warnOfUnmoved(ctx context.Context, plan *Plan) {
	if names := plan.Unmoved(); names != nil {
		zerolog.Ctx(ctx).Warn().Msgf("no agent can move what is the same for all, so this counts in the cost and has no effect on the equilibrium: %s", strings.Join(names, ", "))
	}
}

// Unmoved returns [method.Method.Unmoved] for a game, and nil for a planner.
func (p *Plan) Unmoved() []string {
	if !p.Settings.Game() {
		return nil
	}
	return p.Method.Unmoved()
}
