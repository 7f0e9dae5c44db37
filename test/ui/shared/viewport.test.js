import { wrapTextWithAnsi } from "@earendil-works/pi-tui";
import test from "ava";
import fc from "fast-check";
import { Viewport } from "../../../src/ui/shared/viewport.ts";

/** Paragraphs of numbered words, so that every word says where it is. */
function paragraphs(lengths) {
  const texts = lengths.map((words, block) => Array.from({ length: words }, (_, word) => `${block}.${word}`).join(" "));
  const drawn = new Set();
  const lines = (index, width) => {
    drawn.add(index);
    return texts[index] ? wrapTextWithAnsi(texts[index], width) : [];
  };
  return { count: texts.length, lines, drawn, all: (width) => texts.flatMap((_, index) => lines(index, width)) };
}

const lengths = fc.array(fc.nat(60), { maxLength: 12 });

test("scrolling shows the same lines as a window on the whole text", (t) => {
  const steps = fc.array(fc.integer({ min: -30, max: 30 }), { maxLength: 20 });
  const starts = fc.constantFrom("top", "follow");
  const property = fc.property(
    lengths,
    fc.integer({ min: 1, max: 15 }),
    steps,
    starts,
    (sizes, height, moves, start) => {
      const blocks = paragraphs(sizes);
      const all = blocks.all(30);
      const end = Math.max(0, all.length - height);
      const viewport = new Viewport(start);
      let top = start === "top" ? 0 : end;
      for (const move of [0, ...moves]) {
        if (move !== 0) viewport.scroll(blocks, move);
        top = Math.max(0, Math.min(end, top + move));
        t.deepEqual(viewport.render(blocks, 30, height), all.slice(top, top + height));
        t.regex(viewport.position, top === end ? /^$/ : top === 0 ? /^Top$/ : /^\d\d?%$/);
      }
    },
  );
  fc.assert(property, { seed: 5, numRuns: 150 });
});

test("the word at the top stays on the first line through any series of widths", (t) => {
  const widths = fc.array(fc.integer({ min: 20, max: 200 }), { minLength: 1, maxLength: 6 });
  const property = fc.property(fc.nat(40), widths, (lines, series) => {
    const blocks = paragraphs([200, 3, 300, 3000]);
    const viewport = new Viewport("top");
    viewport.render(blocks, 50, 5);
    viewport.scroll(blocks, lines);
    const before = viewport.render(blocks, 50, 5);
    for (const width of series)
      t.true(viewport.render(blocks, width, 5)[0].split(" ").includes(before[0].split(" ")[0]));
    t.deepEqual(viewport.render(blocks, 50, 5), before);
  });
  fc.assert(property, { seed: 5, numRuns: 25 });
});

test("a frame draws only the blocks in view, however many there are", (t) => {
  const blocks = paragraphs(Array(5000).fill(2));
  const viewport = new Viewport("follow");
  viewport.render(blocks, 80, 10);
  viewport.handleInput(blocks, "g");
  t.is(viewport.render(blocks, 40, 10)[0], "0.0 0.1");
  t.is(blocks.drawn.size, 20);
});

test("an image is drawn only while all of its block is in view", (t) => {
  const image = ["\x1b_Ga=T;data\x1b\\", "", ""];
  const blocks = { count: 1, lines: () => image };
  t.deepEqual(new Viewport("top").render(blocks, 40, 3), image);
  t.deepEqual(new Viewport("top").render(blocks, 40, 2), [" [image]", ""]);
});
