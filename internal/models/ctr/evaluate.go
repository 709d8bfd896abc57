package ctr

import (
	"context"
	"fmt"

	"github.com/braid-ml/braid/internal/dataset"
	"github.com/braid-ml/braid/internal/models"
)

func (m *Model) testSource() dataset.Source {
	source := m.cfg.Source
	source.Paths = []string{m.cfg.Test}
	return source
}

// checkTest reads the whole test file, so that a bad line does not wait for the end of training.
func (m *Model) checkTest(ctx context.Context, run models.Run, schema *dataset.Schema) error {
	if m.cfg.Test == "" {
		return nil
	}
	if path := m.testSource().SharedWith(m.cfg.Source); path != "" {
		run.Log.Warn(path + " is also training data, so its scores will be better than those of new data")
	}
	var positive, negative bool
	_, err := schema.Read(ctx, m.testSource(), dataset.Pass{}, func(e *dataset.Example) error {
		positive, negative = positive || e.Positive, negative || !e.Positive
		return nil
	})
	if err != nil {
		return fmt.Errorf("--test: %w", err)
	}
	if !positive || !negative {
		run.Log.Warn(m.cfg.Test + " has only one of the two labels, so it will have a log loss but no AUC")
	}
	return nil
}

// Finish scores the test file.
func (m *Model) Finish(ctx context.Context, run models.Run) (models.Report, error) {
	if m.cfg.Test == "" {
		return models.Report{}, nil
	}
	var scores metrics
	done, err := run.UntilInterrupted(ctx, func(ctx context.Context) error {
		s := scorer{machine: machine{spec: m.spec}, weightRows: m.weights, factorRows: m.factors}
		return s.score(ctx, m.testSource(), dataset.Pass{}, func(logit float64, positive bool) error {
			scores.add(logit, positive)
			return nil
		})
	})
	if err != nil {
		return models.Report{}, err
	}
	if !done {
		run.Log.Warn("interrupted, so " + m.cfg.Test + " was not scored")
		return models.Report{}, nil
	}
	report := models.Report{TestLogLoss: new(scores.logLoss()), Text: fmt.Sprintf("Test log loss %.4f", scores.logLoss())}
	if scores.positives > 0 && scores.positives < scores.examples {
		report.TestAUC = new(scores.auc())
		report.Text += fmt.Sprintf(" and AUC %.4f", *report.TestAUC)
	}
	report.Text += fmt.Sprintf(", on %d examples.", scores.examples)
	return report, nil
}
