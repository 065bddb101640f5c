package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// tab is a page in a headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// browse starts a browser that can reach only loopback, or skips the test.
func browse(t *testing.T) tab {
	t.Helper()
	path := installed(t, "chromium")
	// The default options turn background networking off, and the sandbox only for root.
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1200, 800), chromedp.WSURLReadTimeout(hung),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	check(t, chromedp.Do(ctx, chromedp.Navigate("about:blank")))
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, hung)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

// evaluate returns the value of a script as text.
func (b tab) evaluate(script string) (string, error) {
	ctx, cancel := context.WithTimeout(b.ctx, hung)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string]("String("+script+")"))
}

func (b tab) value(script string) string {
	b.t.Helper()
	text, err := b.evaluate(script)
	check(b.t, err)
	return text
}

// shows waits until one of the elements that match a selector has all the texts.
func (b tab) shows(selector string, texts ...string) {
	b.t.Helper()
	script := fmt.Sprintf("[...document.querySelectorAll(%q)].some((e) => true", selector)
	for _, text := range texts {
		script += fmt.Sprintf(" && e.innerText.includes(%q)", text)
	}
	found := false
	defer func() {
		if !found {
			page, err := b.evaluate("document.body.innerText")
			b.t.Logf("the page has: %s %v", page, err)
		}
	}()
	eventually(b.t, selector+" shows "+strings.Join(texts, ", "), func() bool {
		answer, _ := b.evaluate(script + ")") // fails while a new page loads
		found = answer == "true"
		return found
	})
}

func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// activate focuses the link or button with that text, and presses Enter.
func (b tab) activate(text string) {
	b.t.Helper()
	b.shows("a, button", text)
	b.value(fmt.Sprintf("[...document.querySelectorAll('a, button')].find((e) => e.innerText.includes(%q)).focus()", text))
	b.press("\r")
}
