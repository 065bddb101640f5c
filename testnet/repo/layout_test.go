package repo

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/quorate/quorate/"

var root = os.DirFS("../..")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files lists those with that extension, but for fixtures and what was built.
func files(t *testing.T, extension string) (names []string) {
	t.Helper()
	check(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "bin" || name == "dist" || entry.Name() == "testdata" || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) == extension:
			names = append(names, name)
		}
		return nil
	}))
	if len(names) == 0 {
		t.Fatalf("found no %s file", extension)
	}
	return names
}

type source struct {
	name string
	*ast.File
}

// packages returns each folder's Go files, for all systems and without the tests.
func packages(t *testing.T) map[string][]source {
	t.Helper()
	found := map[string][]source{}
	for _, name := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		text, err := fs.ReadFile(root, name)
		check(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments|parser.SkipObjectResolution)
		check(t, err)
		found[path.Dir(name)] = append(found[path.Dir(name)], source{name, file})
	}
	return found
}

func imported(spec *ast.ImportSpec) string { return strings.Trim(spec.Path.Value, "\"`") }

// ours returns the folders of this module that a file imports.
func (s source) ours() (dirs []string) {
	for _, spec := range s.Imports {
		if dir, ok := strings.CutPrefix(imported(spec), module); ok {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func top(name string) string {
	first, _, _ := strings.Cut(name, "/")
	return first
}

func TestImportsPointOneWay(t *testing.T) {
	layers := []string{"crypto", "protocols", "node", "testnet", "cmd", "docs"}
	for dir, sources := range packages(t) {
		own := slices.Index(layers, top(dir))
		if own < 0 {
			t.Errorf("%s is in none of %v", dir, layers)
		}
		for _, s := range sources {
			for _, other := range s.ours() {
				if slices.Index(layers, top(other)) > own {
					t.Errorf("%s imports %s, which lies above it", s.name, other)
				}
			}
		}
	}
}

func TestNoLyingCodeIsInTheProduct(t *testing.T) {
	all, seen := packages(t), map[string]bool{}
	var visit func(dir string)
	visit = func(dir string) {
		seen[dir] = true
		for _, s := range all[dir] {
			for _, other := range s.ours() {
				if top(other) == "testnet" || all[other] != nil && strings.HasSuffix(other, path.Base(path.Dir(other))+"test") {
					t.Errorf("%s imports %s, which is only for tests", s.name, other)
				} else if !seen[other] {
					visit(other)
				}
			}
		}
	}
	visit("cmd/quorate")
	visit("cmd/age-plugin-quorate")
	if !seen["protocols/lock"] {
		t.Error("the walk did not reach the cores")
	}
}

var (
	// impure matches the standard packages that reach the system.
	impure = regexp.MustCompile(`^(os|os/.*|net|net/(http|rpc|smtp).*|syscall|io/ioutil|path/filepath|log|log/syslog|runtime|crypto/(rand|tls)|math/rand)$`)
	// libraries are all that protocols/ may use from outside. Read one before you add it.
	libraries = []string{
		"filippo.io/age", "github.com/dustin/go-humanize", "github.com/hashicorp/go-envparse",
		"github.com/hashicorp/golang-lru/v2", "github.com/hashicorp/golang-lru/v2/simplelru",
		"github.com/klauspost/reedsolomon", "github.com/planetscale/vtprotobuf/protohelpers",
		"golang.org/x/crypto/chacha20poly1305", "golang.org/x/mod/sumdb/note", "golang.org/x/mod/sumdb/tlog", "golang.org/x/text/unicode/norm",
		"google.golang.org/protobuf/encoding/protowire", "google.golang.org/protobuf/reflect/protoreflect",
		"google.golang.org/protobuf/reflect/protoregistry", "google.golang.org/protobuf/runtime/protoimpl",
	}
	// ambient matches what reads the clock or the global generator, in packages that are otherwise pure.
	ambient = regexp.MustCompile(`^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|` +
		`context\.(WithTimeout|WithDeadline|AfterFunc).*|math/rand/v2\.(N|Perm|Shuffle|(Int|Uint|Float|Exp|Norm).*))$`)
)

func TestProtocolsArePure(t *testing.T) {
	for dir, sources := range packages(t) {
		if top(dir) == "protocols" {
			for _, s := range sources {
				for _, what := range s.impurities() {
					t.Errorf("%s %s", s.name, what)
				}
			}
		}
	}
}

func (s source) impurities() (found []string) {
	named := map[string]string{}
	for _, spec := range s.Imports {
		p := imported(spec)
		if outside := strings.Contains(top(p), ".") && !strings.HasPrefix(p, module); impure.MatchString(p) || outside && !slices.Contains(libraries, p) {
			found = append(found, "imports "+p)
		}
		if spec.Name != nil {
			named[spec.Name.Name] = p
		} else {
			named[path.Base(strings.TrimSuffix(p, "/v2"))] = p
		}
	}
	for node := range ast.Preorder(s.File) {
		switch node := node.(type) {
		case *ast.GoStmt:
			found = append(found, "starts a goroutine")
		case *ast.SelectorExpr:
			if node.Sel.Name == "Go" { // as of a sync.WaitGroup
				found = append(found, "starts a goroutine")
			} else if x, ok := node.X.(*ast.Ident); ok && ambient.MatchString(named[x.Name]+"."+node.Sel.Name) {
				found = append(found, "uses "+x.Name+"."+node.Sel.Name)
			}
		}
	}
	return found
}

func TestEveryPackageHasADocComment(t *testing.T) {
	for dir, sources := range packages(t) {
		start := "package " + sources[0].Name.Name + " "
		if sources[0].Name.Name == "main" {
			start = path.Base(dir) + " "
		}
		if !slices.ContainsFunc(sources, func(s source) bool { return strings.HasPrefix(strings.ToLower(s.Doc.Text()), start) }) {
			t.Errorf("%s has no doc comment that starts with %q", dir, start)
		}
	}
}
