package edge

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

type request struct {
	codec          string
	body           []byte
	breaksContract bool // for certain
}

// bothCodecs returns the JSON and, if it has the right types, the same as protobuf.
func bothCodecs(t *testing.T, method protoreflect.MethodDescriptor, text string) []request {
	message := dynamicpb.NewMessage(method.Input())
	if protojson.Unmarshal([]byte(text), message) != nil {
		return []request{{"json", []byte(text), true}}
	}
	binary, err := proto.Marshal(message)
	testbed.Check(t, err)
	return []request{{"json", []byte(text), false}, {"proto", binary, false}}
}

// marked returns the example with the marker in each place in turn.
func marked(t *testing.T, method protoreflect.MethodDescriptor, example string) (requests []request) {
	var object map[string]any
	testbed.Check(t, json.Unmarshal([]byte(example), &object))
	for _, variant := range markEachField(object, method.Input()) {
		text, err := json.Marshal(variant)
		testbed.Check(t, err)
		requests = append(requests, bothCodecs(t, method, string(text))...)
	}

	valid := bothCodecs(t, method, example)[1].body
	const unusedNumber = 999
	unknown := protowire.AppendString(protowire.AppendTag(slices.Clone(valid), unusedNumber, protowire.BytesType), marker)
	requests = append(requests, request{"proto", unknown, true})
	for i := range method.Input().Fields().Len() {
		wrongType := protowire.AppendTag(slices.Clone(valid), method.Input().Fields().Get(i).Number(), protowire.Fixed64Type)
		requests = append(requests, request{"proto", append(wrongType, marker[:8]...), true})
	}
	return requests
}

var markedValues = []any{
	marker, marker + "@example.com", marker + "\x00", strings.Repeat(marker+" ", 300),
	[]any{marker},
	map[string]any{marker: map[string]any{marker: marker}},
}

// markEachField varies a JSON object. With no descriptor it is free-form, and its own keys are the fields.
func markEachField(object map[string]any, descriptor protoreflect.MessageDescriptor) (variants []map[string]any) {
	with := func(key string, value any) map[string]any {
		variant := map[string]any{}
		maps.Copy(variant, object)
		variant[key] = value
		return variant
	}
	nested := map[string]protoreflect.MessageDescriptor{}
	for key := range object {
		nested[key] = nil
	}
	for i := 0; descriptor != nil && i < descriptor.Fields().Len(); i++ {
		field := descriptor.Fields().Get(i)
		if nested[field.JSONName()] = nil; field.Message() != nil && field.Message().ParentFile().Package() == "gatehouse.v1" {
			nested[field.JSONName()] = field.Message()
		}
	}

	variants = append(variants, with(marker, marker))
	for _, key := range slices.Sorted(maps.Keys(nested)) {
		for _, value := range markedValues {
			variants = append(variants, with(key, value))
		}
		if inner, isObject := object[key].(map[string]any); isObject || nested[key] != nil {
			for _, variant := range markEachField(inner, nested[key]) {
				variants = append(variants, with(key, variant))
			}
		}
	}
	return variants
}
