package values

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

// escapes finds each escape in a string, and takes a surrogate pair as one.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]..|\\.`)

func parseJSON(text string) (Set, error) {
	const shape = `the input must be one JSON object whose values are strings, such as {"KEY": "value"}`
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return nil, bad("line %d is not valid JSON; %s", 1+strings.Count(text[:syntax.Offset], "\n"), shape)
	}
	// The decoder would silently replace these.
	for _, escape := range escapes.FindAllString(text, -1) {
		if len(escape) == len(`\ud800`) {
			return nil, bad("the input has half of a surrogate pair, which is not text; remove it")
		}
	}
	// It would also let a repeated key pass, and read null as an empty string.
	decoder, set := json.NewDecoder(strings.NewReader(text)), Set{}
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, bad(shape)
	}
	for decoder.More() {
		first, _ := decoder.Token()
		second, _ := decoder.Token()
		key, _ := first.(string)
		value, ok := second.(string)
		if !ok {
			return nil, bad("the value of %.80q is not a string; %s", key, shape)
		}
		if earlier, ok := set[key]; ok && earlier != value {
			return nil, bad("%.80q has two different values; remove one of them", key)
		}
		set[key] = value
	}
	return set, nil
}

func marshalJSON(set Set) ([]byte, error) {
	var file bytes.Buffer
	encoder := json.NewEncoder(&file)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(set)
	return file.Bytes(), err
}
