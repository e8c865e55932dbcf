// Keeps a draft's options in step with the workbench. Only what changed is sent, so two tabs can share a study.
import { call } from "./parts.js";

const same = (one, other) => JSON.stringify(one ?? null) === JSON.stringify(other ?? null);
const changes = (from, to) => structuredClone(Object.fromEntries(
  Object.keys({ ...from, ...to }).filter((name) => !same(from[name], to[name])).map((name) => [name, to[name] ?? null])));
const isEmpty = (entries) => Object.keys(entries).length === 0;

export class Draft {
  #queue = Promise.resolve();
  #stored;

  // `options` is edited in place by the form. `left` is called if another tab has run the study.
  constructor(study, left) {
    Object.assign(this, { study, left, path: `studies/${study.id}`, question: study.question, options: study.options });
    this.#stored = structuredClone(study.options);
  }

  // Each of these two says whether the workbench had changes that this page has not shown yet.
  save = () => this.#inTurn(() => this.#send());
  refresh = () => this.#inTurn(async () => this.#adopt(await call("GET", this.path)));

  // Gives the inputs that the question had when it was last looked at.
  turnTo = (question) => this.#inTurn(async () => {
    await this.#send();
    const seen = this.study.drafts?.[question]?.inputs;
    [this.question, this.options, this.#stored] = [question, {}, {}];
    await this.#send();
    return seen;
  });

  // For a page that is being closed, and cannot wait for its turn.
  saveNow() {
    const edits = changes(this.#stored, this.options);
    if (!isEmpty(edits)) call("PATCH", this.path, { question: this.question, edits }, true);
  }

  #inTurn(work) {
    return (this.#queue = this.#queue.catch(() => {}).then(work));
  }

  async #send() {
    if (!this.question) return this.#adopt(await call("GET", this.path));
    const edits = changes(this.#stored, this.options);
    const now = await call("PATCH", this.path, { question: this.question, edits }).catch(async (refusal) => {
      this.#adopt(await call("GET", this.path));
      throw refusal;
    });
    Object.assign(this.#stored, edits);
    return this.#adopt(now);
  }

  #adopt(now) {
    if (now.state !== "draft") return void this.left();
    const theirs = now.question === this.question ? now.options : (now.drafts?.[this.question]?.options ?? {});
    const [news, unsent] = [changes(this.#stored, theirs), changes(this.#stored, this.options)];
    for (const [name, value] of Object.entries(news)) {
      if (name in unsent) continue;
      if (name in theirs) this.options[name] = value;
      else delete this.options[name];
    }
    const isChanged = !isEmpty(news) || !same(now.inputs, this.study.inputs);
    [this.study, this.#stored] = [now, structuredClone(theirs)];
    return isChanged;
  }
}
