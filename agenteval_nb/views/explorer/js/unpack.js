// What a widget is given as its script. page.py supplies PACKED: widget.js and all it needs, gzipped, as base64.
const bytes = Uint8Array.from(atob(PACKED), (character) => character.charCodeAt(0));
const source = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
const address = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));

export default (await import(address).finally(() => URL.revokeObjectURL(address))).default;
