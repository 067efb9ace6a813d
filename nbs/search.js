// Quarto's search looks for the whole query as one string, so a question finds nothing.
// This ranks the same index word by word, much as BM25 does, in place of the search of Quarto's Fuse.
(() => {
  const FILLERS = new Set(
    `a an and are can do does for from get how i if in is it me my of on or our s should
     that the this to use using want was we what when where which why will with you your`.split(/\s+/),
  );

  // "withdraws", "withdrawn" and "withdrawal" are all "withdraw".
  const strip = (word) =>
    word
      .replace(/(..)ies$/, "$1y")
      .replace(/(..[^s])s$/, "$1")
      .replace(/(...)(ing|ed|ion|e)$/, "$1")
      .replace(/aw(n|al)$/, "aw")
      .replace(/(..)(.)\2$/, "$1$2");
  const stemmed = new Map();
  function stem(word) {
    if (!stemmed.has(word)) stemmed.set(word, strip(word));
    return stemmed.get(word);
  }
  const words = (text) => text.toLowerCase().replaceAll("babycl+", "babycl plus").match(/[\p{L}\p{N}]+/gu) ?? [];
  const stems = (text) => words(text).map(stem);

  // A reader's word, and the words that the site has for it.
  const SYNONYMS = new Map(
    Object.entries({
      add: "own", custom: "own", plugin: "own",
      delete: "withdraw", erase: "withdraw", remove: "withdraw", participant: "family",
      gdpr: "consent", irb: "ethics consent", privacy: "consent", anonymise: "anonymous", anonymize: "anonymous",
      audio: "sound speech", import: "read", english: "language", embedding: "vector",
      resume: "carry pause", fast: "speed", slow: "speed", multiple: "several",
      evaluate: "score", significance: "interval", significant: "interval", hyperparameter: "option",
      clip: "siglip", attention: "heat", saliency: "heat", share: "send", analyse: "table", analyze: "table",
    }).map(([word, others]) => [stem(word), stems(others)]),
  );

  // How much a hit counts, by where its page is. Most readers want a guide, and few want the source.
  const weightOfPage = (doc) => (doc.href.startsWith("guides/") ? 1.2 : doc.href.startsWith("api/") ? 0.6 : 1);

  // How strongly a section is about each term. Headings count for most, since code repeats its words.
  function weigh(doc) {
    const text = words(doc.text);
    const counts = new Map();
    for (const word of text) counts.set(word, (counts.get(word) ?? 0) + 1);
    const weights = new Map();
    const add = (term, weight) => weights.set(term, (weights.get(term) ?? 0) + weight);
    for (const [word, count] of counts) add(stem(word), Math.sqrt(count / (0.5 + text.length / 400)));
    const heading = doc.section || doc.text.split("\n")[0]; // search.lua puts a page's question first
    for (const term of new Set(stems(heading))) add(term, 8 / Math.sqrt(words(heading).length));
    for (const term of new Set(stems(doc.title))) add(term, doc.section ? 3 : 6);
    return { doc, weights, text: ` ${text.join(" ")} ` };
  }

  const fuzzy = Fuse.prototype.search;
  let index, vocabulary;

  // The terms that may stand for a word of the query, which may be half typed or misspelt.
  function meanings(word) {
    const terms = [stem(word), ...(SYNONYMS.get(stem(word)) ?? [])];
    if (terms.some((term) => vocabulary.includes(term))) return terms;
    const begun = vocabulary.filter((term) => term.startsWith(word));
    if (begun.length) return begun;
    const alike = fuzzy.call(new Fuse(vocabulary, { threshold: 0.2 }), stem(word), { limit: 3 });
    return alike.map((hit) => hit.item);
  }

  function ranked(query, asked) {
    const hits = index.map(({ doc, text }) => ({ doc, text, score: 0, found: 0 }));
    for (const terms of asked) {
      const weights = index.map((section) => Math.max(0, ...terms.map((term) => section.weights.get(term) ?? 0)));
      const rarity = Math.log(1 + index.length / (1 + weights.filter(Boolean).length));
      weights.forEach((weight, i) => {
        hits[i].score += (rarity * weight) / (weight + 3);
        hits[i].found += weight > 0;
      });
    }
    const phrase = ` ${words(query).join(" ")} `;
    const found = hits.filter((hit) => hit.found);
    for (const hit of found) hit.score *= Math.sqrt(hit.found) * weightOfPage(hit.doc) * (hit.text.includes(phrase) ? 1.3 : 1);
    return found.sort((a, b) => b.score - a.score).map((hit) => hit.doc);
  }

  // The reference's entries that have this very name, such as `k` or `babycl train`.
  function entries(query) {
    const name = query.trim().replace(/^--|\(\)$/g, "");
    const all = fuseIndex._docs.filter((doc) => doc.href.startsWith("reference/") && doc.section);
    const exact = all.filter((doc) => doc.section === name);
    const near = all.filter((doc) => doc.section.replace(/^babycl /, "").toLowerCase() === name.toLowerCase());
    return [...exact, ...near];
  }

  // The text from the sentence that has the most of the terms.
  function excerpt(doc, terms) {
    const sentences = doc.text.slice(doc.section.length).trim().split(/(?<=[.?]) |\n+/);
    const matches = sentences.map((sentence) => new Set(stems(sentence).filter((term) => terms.has(term))).size);
    const best = matches.indexOf(Math.max(...matches));
    return sentences.slice(best, best + 2).join(" ");
  }

  const page = (doc) => doc.href.split("#")[0];

  Fuse.prototype.search = (query, { limit }) => {
    index ??= fuseIndex._docs.map(weigh);
    vocabulary ??= [...new Set(index.flatMap(({ weights }) => [...weights.keys()]))];
    const telling = words(query).filter((word) => !FILLERS.has(word));
    const asked = (telling.length ? telling : words(query)).map(meanings);
    const terms = new Set(asked.flat());
    // Only a page's best hit: Quarto groups hits by page, and would put the top of the page first.
    const best = new Map();
    for (const doc of [...entries(query), ...ranked(query, asked)]) if (!best.has(page(doc))) best.set(page(doc), doc);
    return [...best.values()].slice(0, limit).map((doc) => ({ item: { ...doc, text: excerpt(doc, terms) } }));
  };
})();
