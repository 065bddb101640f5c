package names

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/protocols/fault"
)

// TestMain fixes rapid's seed. Pass -rapid.seed=0 to explore with a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// A cleaning expects the output want, or an error that contains refusal.
type cleaning struct{ in, want, refusal string }

func checkCleanings(t *testing.T, clean func(string) (string, error), cases []cleaning) {
	t.Helper()
	for _, tc := range cases {
		got, err := clean(tc.in)
		if tc.refusal == "" && (err != nil || got != tc.want) {
			t.Errorf("%+.40q gives %+.40q, %v; want %+.40q", tc.in, got, err, tc.want)
		}
		if tc.refusal != "" && (got != "" || !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), tc.refusal)) {
			t.Errorf("%+.40q gives %+.40q, %v; want a refusal with %q", tc.in, got, err, tc.refusal)
		}
	}
}

func TestClean(t *testing.T) {
	r := strings.Repeat
	checkCleanings(t, Clean, []cleaning{
		{in: "prod/db password", want: "prod/db password"},
		{in: ".env/.../a..b", want: ".env/.../a..b"},
		{in: "cafe\u0301", want: "caf\u00e9"},
		{in: "\ufb01le", want: "\ufb01le"}, // NFKC would split the ligature

		{in: r("a", MaxName-1), want: r("a", MaxName-1)},
		{in: r("a", MaxName), want: r("a", MaxName)},
		{in: r("a", MaxName+1), refusal: "limit is 1024"},
		{in: r("a", 1<<20), refusal: "limit is 1024"},
		// The limit applies after normalising, which can shrink or grow a name.
		{in: r("\u1fbe\u0308\u0301", MaxName/2), want: r("\u0390", MaxName/2)},
		{in: r("e\u0301", MaxName/2) + "a", refusal: "limit is 1024"},
		{in: r("\u0958", MaxName/3), refusal: "limit is 1024"},

		{in: "", refusal: "is empty"},
		{in: "/a", refusal: "empty segment"},
		{in: "a/", refusal: "empty segment"},
		{in: "a//b", refusal: "empty segment"},
		{in: ".", refusal: `"." segment`},
		{in: "a/../b", refusal: `".." segment`},
		{in: " a", refusal: "space"},
		{in: "a /b", refusal: "space"},
		{in: "a/\u00a0b", refusal: "space"},
		{in: "a\x00b", refusal: "control"},
		{in: "a\nb", refusal: "control"},
		{in: "a\x1b[2Jb", refusal: "control"},
		{in: "a\x7fb", refusal: "control"},
		{in: "a\u009bb", refusal: "control"},
		{in: "a\xffb", refusal: "UTF-8"},
		{in: "\xc0\xaf", refusal: "UTF-8"},
		{in: "\xed\xa0\x80", refusal: "UTF-8"},
	})
}

func TestCleanPrefix(t *testing.T) {
	checkCleanings(t, CleanPrefix, []cleaning{
		{in: "", want: ""},
		{in: "a/", want: "a/"},
		{in: "a/.", want: "a/."},
		{in: "cafe\u0301 ", want: "caf\u00e9 "},
		{in: "a\t", refusal: "control"},
		{in: strings.Repeat("a", MaxName+1), refusal: "limit is 1024"},
	})
}

func TestCleanScope(t *testing.T) {
	checkCleanings(t, CleanScope, []cleaning{
		{in: "*", want: Everything},
		{in: "prod", want: "prod"},
		{in: "cafe\u0301/", want: "caf\u00e9/"},
		{in: "prod/*", refusal: `write "prod/"`},
		{in: "", refusal: "is empty"},
		{in: "/", refusal: "is empty"},
		{in: "prod//", refusal: "empty segment"},
		{in: "../", refusal: "segment"},
	})
}

func TestEquivalentSpellingsCleanToOneName(t *testing.T) {
	letters := rapid.RuneFrom([]rune("ae./ \u00e9\u0301\u0323\u0344\u0958\u1100\u1161\u11a8\u212a\u2000"))
	rapid.Check(t, func(t *rapid.T) {
		in := rapid.StringOfN(letters, 1, 8, -1).Draw(t, "name")
		name, err := Clean(in)
		if other, _ := Clean(norm.NFD.String(in)); other != name {
			t.Fatalf("%+q gives %+q, and its decomposition %+q", in, name, other)
		}
		if again, _ := Clean(name); err == nil && again != name {
			t.Fatalf("%+q cleans again to %+q", name, again)
		}
	})
}

func TestCovers(t *testing.T) {
	for _, tc := range []struct {
		scope, inner string
		want         bool
	}{
		{"*", "a/b", true},
		{"*", "*", true},
		{"a", "a", true},
		{"a/", "a/", true},
		{"a/", "a/b/c", true},
		{"a/", "a/b/", true},
		{"a/", "a", false},
		{"a/", "ab", false},
		{"a/", "*", false},
		{"a", "a/b", false},
		{"a", "ab", false},
		{"a*", "ab", false},
		{"*/", "a/b", false},
		{"a/b/", "a/", false},
	} {
		if got := Covers(tc.scope, tc.inner); got != tc.want {
			t.Errorf("Covers(%q, %q) = %v", tc.scope, tc.inner, got)
		}
	}
}

func TestEnclosingYieldsTheScopesThatCover(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		inner := rapid.StringMatching(`[aé*]{1,2}(/[aé]{1,2}){0,3}/?`).Draw(t, "inner")
		want := []string{Everything}
		for i := range len(inner) {
			if scope := inner[:i+1]; scope != Everything && Covers(scope, inner) {
				want = append(want, scope)
			}
		}
		if got := slices.Collect(Enclosing(inner)); !slices.Equal(got, want) {
			t.Fatalf("Enclosing(%q) = %q, want %q", inner, got, want)
		}
	})
}

func TestFolder(t *testing.T) {
	for prefix, want := range map[string]string{"": "*", "pro": "*", "prod/": "prod/", "prod/db/p": "prod/db/"} {
		if got := Folder(prefix); got != want {
			t.Errorf("Folder(%q) = %q, want %q", prefix, got, want)
		}
	}
}

func TestCheckWord(t *testing.T) {
	r := strings.Repeat
	for _, word := range []string{"a", "7", "Ann.Lee+ci@example.org", "n_1-b", r("a", maxWord-1), r("a", maxWord)} {
		if err := CheckWord("user", word); err != nil {
			t.Error(err)
		}
	}
	for _, word := range []string{"", r("a", maxWord+1), "-a", "a b", "a/b", "a\n", "(stranger)", "\u0430nn", "a\xff"} {
		if err := CheckWord("user", word); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("CheckWord(%+q) = %v", word, err)
		}
	}
}
