"""Damaged tuning files and shapes are read or refused, never misread. The damage is seeded."""

import random
import re
import resource

from readers import LINE, Readers
from tuner_case import FULL, TABLE, TARGET, TRIAL, run

PIECES = [
    *' \t\r\n\f\v#=;[]\\"${}-+.,x0159',
    *("\N{NO-BREAK SPACE}", "\N{BYTE ORDER MARK}", "\r\n", "é", "OFF", "target", "version", "cuda"),
    *("general", "streams=2", "2147483647", "2147483648"),
]
SHAPES = {
    "pack_bits": ["8x70", "4x3x9,axis=0"],
    "pack_weights": ["9x70"],
    "binary_gemm": ["3x9x70,b=transposed", "2x2x64,bits=opposite,accumulate=1"],
    "binary_conv": ["1x6x6x64x8,k=3,pad=1,stride=2,groups=2,pool=1"],
    "hamming": ["2x30x8,k=3"],
    "reorder": ["2x3x4x5,axes=0231"],
    "image_to_tensor": ["1x4x5x3,swap_rb=1,crop=1"],
    "pool": ["1x6x6x4,k=3,s=2,p=1,layout=nchw"],
    "patches": ["1x2x6x6,k=3,s=2,p=1,d=2,form=nhwc"],
    "quaternion": ["1x6x6x2x2,k=3,s=2,p=1,op=weight_grad"],
    "arithmetic": ["1x3x4x6,op=sum,groups=2", "1x3x4x6,op=multiply,gate=1"],
    "resample": ["1x3x4x2x5x6,linear=1"],
    "layers": ["1x6x6x4,filters=8,k=3,s=1,p=1,groups=2,pool=2"],
}


def cap_resources():
    """A shape that is merely large is then refused at once, and an endless loop fails."""
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))


def mutate(text, chance):
    for _ in range(chance.choice([1, 1, 2, 3])):
        boundaries = [match.start() for match in re.finditer(r"\b|$", text)]
        start = chance.choice([chance.randrange(len(text) + 1), chance.choice(boundaries)])
        piece = chance.choice([*chance.choices(PIECES, k=3), "", text[start : start + 9] * 2])
        text = text[:start] + piece + text[start + chance.choice([0, 0, 1, 4]) :]
    return text


class Mutations(Readers):
    def fate(self, result):
        """None for a file that was read, or else the line that was refused."""
        if result.returncode == 0:
            return None
        self.assert_refused(result, f"{self.out}:")
        return re.search(rf"{re.escape(str(self.out))}:(\d+): \w*", result.stdout)[1]

    def test_the_build_and_the_tuner_agree_on_each_file(self):
        chance, fates = random.Random(7), set()
        for _ in range(200 if FULL else 12):
            text = mutate(f"version 1\ntarget {TARGET} # Mine.\n{LINE}\n", chance)
            self.out.write_bytes(text.encode())
            with self.subTest(text):
                built = self.fate(self.read_as_the_build()) or self.fate(self.generate())
                self.assertEqual(self.fate(self.read_as_the_tuner()), built)
                fates.add(built is None)
                if built is None:
                    settings = dict(word.split("=") for word in self.settings_of_the_build())
                    state = self.state()
                    defaults = {p["name"]: p["default_value"] for p in state["parameters"]}
                    self.assertEqual(state["incumbent"], defaults | settings)
        self.assertEqual(fates, {True, False})

    def test_each_shape_is_run_or_refused_with_the_form(self):
        chance, answers = random.Random(7), set()
        for family, shapes in SHAPES.items():
            variants = [v for v in TABLE["variants"] if v["family"] == family]
            for variant in [v for v in variants if v["target"] == TARGET][:1]:
                names = [variant[key] for key in ("family", "kernel", "shape_class", "target")]
                zeroed = [
                    s[: m.start()] + "=0" + s[m.end() :]
                    for s in shapes
                    for m in re.finditer(r"=\d+", s)
                ]
                mutated = [mutate(chance.choice(shapes), chance) for _ in range(100 if FULL else 8)]
                for shape in ("".join(text.split()) for text in zeroed + mutated):
                    result = run(
                        TRIAL, *names, input=f"reaching {shape}\n", preexec_fn=cap_resources
                    )
                    with self.subTest(family=family, shape=shape):
                        self.assertRegex(
                            self.succeed(result), "^ok|^error the shape .* The form is"
                        )
                        answers.add(result.stdout.split()[0])
        self.assertEqual(answers, {"ok", "error"})
