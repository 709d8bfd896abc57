package models

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/braid-ml/braid/communicator"
)

func TestRareExchangesGetAWarning(t *testing.T) {
	for mode, warns := range map[communicator.Mode]bool{
		communicator.Geo{}: false, communicator.Geo{Steps: 50}: false, communicator.Sync{}: false,
		communicator.Geo{Steps: 51}: true, communicator.DiLoCo{Steps: 51}: true,
	} {
		var log strings.Builder
		Run{Mode: mode, Parts: 2, Log: slog.New(slog.NewTextHandler(&log, nil))}.Options(Defaults{Steps: 5, MaxSteps: 50})
		if strings.Contains(log.String(), "it would be 5") != warns {
			t.Errorf("%#v logged %q", mode, log.String())
		}
	}
}
