package job

import (
	"cmp"

	"github.com/torchmfc/torchmfc/torchmfc/internal/export/board"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// chart adds an iteration to a TensorBoard log.
func chart(log *board.Log, m result.Metric) error {
	err := cmp.Or(
		log.Scalar("loss", m.Iteration, m.Loss),
		log.Scalar("learning_rate", m.Iteration, m.Rate),
		log.Scalar("gradient_norm", m.Iteration, m.GradientNorm),
	)
	if err != nil || !m.Validated {
		return err
	}
	return log.Scalar("validation", m.Iteration, m.Validation)
}
