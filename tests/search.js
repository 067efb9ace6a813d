// `quarto run tests/search.js SITE QUESTION...` prints the first three pages that the site's search gives for each.
const [site, ...questions] = Deno.args;
const read = (name) => Deno.readTextFileSync(`${site}/${name}`);

globalThis.fuseIndex = { _docs: JSON.parse(read("search.json")) };
new Function(read("site_libs/quarto-search/fuse.min.js")).call(globalThis);
new Function(read("search.js"))();

const pages = (question) => new Fuse([]).search(question, { limit: 3 }).map((hit) => hit.item.href.split("#")[0]);
console.log(JSON.stringify(questions.map(pages)));
