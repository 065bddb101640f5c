// Talks to the gateway.

// ask resolves to a good response. A refusal is an Error with the gateway's kind.
export async function ask(path, {token = localStorage.getItem('session') ?? 'none', headers = {}, ...options} = {}) {
  headers.Authorization = `Bearer ${token}`;
  const response = await fetch(new URL(path, location.origin), {headers, ...options});
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({kind: 'other', error: response.statusText}));
  throw Object.assign(new Error(problem.error), {kind: problem.kind});
}

// signIn trades a link's code for a session, which the browser's other tabs share.
export async function signIn(code) {
  const response = await ask('/v1/session', {method: 'POST', token: code});
  localStorage.setItem('session', (await response.json()).token);
}

// signInWithToken makes a link with the user's own token, so that the browser keeps only a session.
export async function signInWithToken(token) {
  const {url} = await (await ask('/v1/links', {method: 'POST', token})).json();
  await signIn(url.split('#code=')[1]);
}

// follow gives each update of a feed to take, until the stream ends.
export async function follow(feed, params, signal, take) {
  const response = await ask(`/v1/console/live/${feed}?${new URLSearchParams(params)}`, {signal});
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ;) {
    const {value, done} = await reader.read();
    if (done || signal.aborted) return;
    const lines = (rest + value).split('\n');
    rest = lines.pop();
    for (const line of lines) take(JSON.parse(line));
  }
}
