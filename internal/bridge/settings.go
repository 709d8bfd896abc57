package bridge

import (
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// choices has what each interface in a setting may be.
var choices = map[reflect.Type]map[string]any{
	reflect.TypeFor[communicator.Mode](): {
		"async": communicator.Async{}, "bounded": communicator.Bounded{}, "sync": communicator.Sync{},
		"half_async": communicator.HalfAsync{}, "geo": communicator.Geo{}, "diloco": communicator.DiLoCo{},
	},
	reflect.TypeFor[optim.Rule](): {
		"sgd": optim.SGD{}, "momentum": optim.Momentum{}, "adagrad": optim.Adagrad{}, "row_adagrad": optim.RowAdagrad{},
		"adam": optim.Adam{}, "adamw": optim.AdamW{}, "ftrl": optim.FTRL{},
	},
	reflect.TypeFor[optim.Schedule](): {"linear": optim.Linear{}, "cosine": optim.Cosine{}, "exponential": optim.Exponential{}},
	reflect.TypeFor[sparse.Init]():    {"constant": sparse.Constant{}, "uniform": sparse.Uniform{}, "normal": sparse.Normal{}},
}

// Decode fills a struct from settings, in the form that braid.h describes.
func Decode(settings string, into any) error {
	if settings == "" {
		return nil
	}
	var fields map[string]any
	decoder := json.NewDecoder(strings.NewReader(settings))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil || decoder.More() {
		return Invalid("the settings are not one JSON object: %v", err)
	}
	if err := decode(fields, into); err != nil {
		return Invalid("settings: %w", err)
	}
	return nil
}

func decode(fields map[string]any, into any) error {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: into, Squash: true, ErrorUnused: true, DecodeHook: convert,
		MatchName: func(key, field string) bool { return key == snake(field) },
	})
	if err != nil {
		return err
	}
	if err = decoder.Decode(fields); err == nil {
		return nil
	}
	first, ok := errors.AsType[*mapstructure.DecodeError](err)
	if !ok {
		return err
	}
	if _, unknown, ok := strings.Cut(first.Unwrap().Error(), "has invalid keys: "); ok && !errors.Is(err, kinds[0]) {
		return Invalid("%s is unknown; check its spelling", unknown)
	}
	return Invalid("%s: %w", snake(first.Name()), first.Unwrap())
}

// convert makes the values whose Go type has no form in JSON.
func convert(_, to reflect.Type, value any) (any, error) {
	name, named := value.(string)
	number, numeric := value.(json.Number)
	switch {
	case choices[to] != nil:
		return choose(choices[to], value)
	case to == reflect.TypeFor[time.Duration]() && numeric:
		seconds, err := number.Float64()
		return Seconds(seconds), err
	case (to.Kind() == reflect.Int || to.Kind() == reflect.Int64) && numeric && strings.ContainsAny(string(number), ".eE"):
		if whole, _ := number.Float64(); whole == math.Trunc(whole) && math.Abs(whole) <= 1<<53 {
			return int64(whole), nil
		}
		return nil, Invalid("got %s, want a whole number", number)
	case to.Kind() == reflect.String && numeric:
		return nil, Invalid("got the number %s, want text", number)
	case to == reflect.TypeFor[[]string]() && named:
		return strings.Split(name, ","), nil
	case to == reflect.TypeFor[communicator.Compression]() && named:
		return map[string]any{"push": name}, nil
	case to == reflect.TypeFor[compress.Codec]() && named:
		return compress.Parse(name)
	case to == reflect.TypeFor[geo.Rule]() && named:
		return geo.ParseRule(name)
	case to == reflect.TypeFor[*slog.Logger]():
		var level slog.Level
		if level.UnmarshalText([]byte(strings.TrimSuffix(name, "ing"))) != nil {
			return nil, Invalid("got %v, want debug, info, warn or error", value)
		}
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
	}
	return value, nil
}

func choose(kinds map[string]any, value any) (any, error) {
	fields, ok := value.(map[string]any)
	if !ok {
		fields = map[string]any{"kind": value}
	}
	kind, _ := fields["kind"].(string)
	zero, known := kinds[strings.ReplaceAll(strings.ToLower(kind), "-", "_")]
	if !known {
		return nil, Invalid("got the kind %v, want one of %s", fields["kind"], strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
	}
	delete(fields, "kind")
	chosen := reflect.New(reflect.TypeOf(zero))
	err := decode(fields, chosen.Interface())
	return chosen.Elem().Interface(), err
}

// Seconds converts a time, and holds it within what a Duration can.
func Seconds(seconds float64) time.Duration {
	const most = math.MaxInt64 / 2
	return time.Duration(max(-most, min(seconds*float64(time.Second), most)))
}
