package values

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var dotenv, jsonFormat = Format{parseDotenv, marshalDotenv}, Format{parseJSON, marshalJSON}

func TestEveryTextValueSurvivesBothFormats(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"$", "${A}", "`", `\`, `"`, "'", "#", " ", "\t", "\n", "\r", "\r\n", "=", "n", `\ud800`, "é", "\ufffd", "\ufeff", "\x1b", "\u2028", "😀"})
	value := rapid.Map(rapid.SliceOf(rapid.OneOf(awkward, awkward, rapid.String())), func(parts []string) string {
		return strings.ReplaceAll(strings.Join(parts, ""), "\x00", "")
	})
	rapid.Check(t, func(t *rapid.T) {
		set := Set(rapid.MapOf(rapid.StringMatching(`[A-Za-z_][A-Za-z0-9_./]{0,8}`), value).Draw(t, "set"))
		for _, format := range []Format{dotenv, jsonFormat} {
			file, err := format.Marshal(set)
			if err != nil {
				t.Fatal(err)
			}
			if back, err := format.Parse(file); err != nil || !maps.Equal(back, set) {
				t.Fatalf("%q is read as %q (%v)", file, back, err)
			}
		}
	})
}

func TestDotenvAsPeopleWriteIt(t *testing.T) {
	file := strings.Join([]string{
		"\ufeff# a title", "", "  export A = pa$$word $HOME ${B}  ", "B=p#ss # comment", "C=", "D= # comment", "E=#fff", `F={"a": 'b'}`,
		`G="café" # comment`, "H='one", `two\n' # comment`, "I=\"one", `two\n\$\\$"`, "J=a=b;c\td", "C=", "K=é #", `L=C:\dir`,
	}, "\r\n")
	want := Set{
		"A": "pa$$word $HOME ${B}", "B": "p#ss", "C": "", "D": "", "E": "#fff", "F": `{"a": 'b'}`,
		"G": "café", "H": "one\ntwo\\n", "I": "one\ntwo\n$\\$", "J": "a=b;c\td", "K": "é", "L": `C:\dir`,
	}
	if got, err := dotenv.Parse([]byte(file)); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q (%v)\nwant %q", got, err, want)
	}
}

func TestBadInputIsNamedAndNeverQuoted(t *testing.T) {
	for _, c := range []struct {
		format     Format
		file, says string
	}{
		{dotenv, "A='1\n2'\nhunter2\n", "line 3 is not KEY=VALUE"},
		{dotenv, `A="hunter2`, "line 1 is not"},
		{dotenv, `A= 'hunter2' and more`, "line 1 is not"},
		{dotenv, "A=hunter2\rB=2\r", "line 1 is not"},
		{dotenv, "# title\rA=hunter2\r", "carriage return"},
		{dotenv, `A="\hunter2"`, "unknown escape"},
		{dotenv, "; A=hunter2", "a key starts"},
		{dotenv, "A=1\nA=hunter2", "line 2 gives A a second"},
		{dotenv, "\xff\xfeA\x00=\x00", "not UTF-8"},
		{dotenv, `A="` + strings.Repeat("hunter2", 10000) + `"`, "64 KiB"},
		{jsonFormat, "", "not valid JSON"},
		{jsonFormat, "{\"a\":\n hunter2}", "line 2 is not valid"},
		{jsonFormat, `{"a": "1"} {"b": "hunter2"}`, "not valid JSON"},
		{jsonFormat, `["hunter2"]`, "one JSON object"},
		{jsonFormat, `{"a": null}`, "not a string"},
		{jsonFormat, `{"a": {"b": "hunter2"}}`, "not a string"},
		{jsonFormat, `{"a": "1", "a": "hunter2"}`, "two different"},
		{jsonFormat, `{"a": "hunter2\uD800"}`, "surrogate"},
	} {
		if _, err := c.format.Parse([]byte(c.file)); err == nil || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gives %v, want an error that says %q", c.file, err, c.says)
		}
	}
}

func TestWhatDotenvCannotHoldIsRefused(t *testing.T) {
	for _, set := range []Set{{"a-b": ""}, {"export A": ""}, {"#A": ""}, {"A=B": ""}, {"A": "\x00"}, {"A": "\xff"}, {"A": strings.Repeat("'", 70000)}} {
		if file, err := dotenv.Marshal(set); err == nil {
			t.Errorf("%.40q is written", file)
		}
	}
}

func FuzzWhatIsParsedIsWrittenAndReadBack(f *testing.F) {
	f.Add([]byte("export A=\"b\\n\" # c\nB='d'\nC=e"))
	f.Add([]byte(`{"a": "\ud83d\ude00"}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		for _, format := range []Format{dotenv, jsonFormat} {
			set, err := format.Parse(file)
			if err != nil {
				continue
			}
			if again, err := format.Marshal(set); err == nil {
				if back, err := format.Parse(again); err != nil || !maps.Equal(back, set) {
					t.Errorf("%q becomes %q (%v)", set, back, err)
				}
			}
		}
	})
}
