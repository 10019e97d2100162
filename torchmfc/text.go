package torchmfc

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Explanation says in words why training stopped.
func (r *Result) Explanation() string { return result.Reason(r.Stopped).Explanation() }

// ExploitabilityKind says in words whether the exploitability is exact or a lower bound.
func (v *Evaluation) ExploitabilityKind() string {
	return result.Exploitability{Exact: v.ExploitabilityExact}.Kind()
}

// MemoryText returns the estimate of memory in MiB or GiB.
func (p *Plan) MemoryText() string { return engine.Bytes(float64(p.Memory)) }
