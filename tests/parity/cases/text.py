"""Text transforms, and MindSpore 1's two families of image transforms."""

import importlib
import io

import numpy as np

from tests.parity.expressions import BOTH, CLASSIC
from tests.parity.table import Table, flattened

CASES = Table()
OLD_MODULES = {
    "py": ("vision.py_transforms", "vision._pillow"),
    "c": ("vision.c_transforms", "vision._native"),
    "old": ("transforms.py_transforms", "transforms._python"),
}


def expression_case(line, arguments, options, ms, random):
    import PIL.Image

    ds = importlib.import_module(f"{ms.__name__}.dataset")
    text = importlib.import_module(f"{ds.__name__}.text")
    image = random.randint(0, 256, (9, 12, 3)).astype(np.uint8)
    picture, file = PIL.Image.fromarray(image), io.BytesIO()
    picture.save(file, "PNG")
    rows = {"t": [list("bac"), list("cza"), list("cyx")], "n": [1, 2, 3]}
    names = {
        **{name: getattr(text, name) for name in dir(text)},
        "ms": ms,
        "np": np,
        "vision": ds.vision,
        "image": image,
        "picture": picture,
        "png": np.frombuffer(file.getvalue(), np.uint8),
        "chw": random.uniform(size=(3, 4, 5)),
        "V": text.Vocab.from_list(["a", "b", "##c", "un", "##able", "中"], ["[UNK]"]),
        "D": ds.NumpySlicesDataset(rows, shuffle=False),
        "read": lambda data: list(data.create_tuple_iterator(num_epochs=1, output_numpy=True)),
    }
    for name, paths in OLD_MODULES.items():
        if f"{name}." in line:
            names[name] = importlib.import_module(f"{ds.__name__}.{paths[ms.__name__ == 'labkit']}")
    return flattened(eval(line, names))


def compare(profiles, lines):
    for line in lines.strip().splitlines():
        CASES.add("text", line.strip(), expression_case, profiles=profiles)


compare(
    BOTH,
    r"""
    sorted(Vocab.from_dataset(D, ['t'], (1, 2), 3, ['<p>'], False).vocab().items())
    V.tokens_to_ids(['a', 'q']), V.tokens_to_ids(['a']), V.ids_to_tokens([1, 99])
    Lookup(V, '[UNK]')('q'), Lookup(Vocab.from_dict({'a': 7}), data_type=ms.int64)([['a', 'a']])
    read(D.map([AddToken('b'), Lookup(V, '[UNK]'), Truncate(3)], 't'))
    WhitespaceTokenizer(True)(' 中a  b\u00a0c\t'), WhitespaceTokenizer(True)('  ')
    UnicodeCharTokenizer(True)('aé中'), UnicodeCharTokenizer()('')
    WordpieceTokenizer(V, with_offsets=True)(['unable', 'q', 'ac'])
    WordpieceTokenizer(V, '##', 3, '')(['unable', 'acq', 'acc'])
    BasicTokenizer(True, with_offsets=True)('Héllo, [x] a\x07b\u200bc $5+€ 中文。ß ﬁ')
    BasicTokenizer(False, True, with_offsets=True)('Hé,  [unused7]\t\nx[MASK]あい😀\\^_')
    BasicTokenizer(False, False, NormalizeForm.NFKC, False)('Hé [CLS]①')
    BertTokenizer(V, lower_case=True, with_offsets=True)('Unable, ac 中q')
    RegexTokenizer(r'\s+|,', ',', True)('é, b,,c ')
    RegexTokenizer(r'[\p{Lu}1]|\x{4E2D}')('aÉb中c1d')
    RegexReplace(r'(\w)b', r'$1-\$$0', False)('ab cb'), RegexReplace(r'\p{N}+', '')('a12b3')
    CaseFold()('Éß①ﬁ\u00ad'), NormalizeUTF8()(['ﬁ', 'é']), NormalizeUTF8(NormalizeForm.NFD)('é')
    PythonTokenizer(str.split)(np.array('a b c'))
    Ngram([2, 1, 5], ('_', 3), ('$', 1), '-')(['a', 'b']), Ngram(3)(['a', 'b'])
    SlidingWindow(3)([1, 2]), SlidingWindow(2, -1)(['a', 'b', 'c'])
    ToNumber(ms.int8)(['12.7', ' -3']), ToNumber(ms.float32)('1e-2')
    [TruncateSequencePair(n)([1, 2, 3, 4], [5, 6, 7][:m]) for n in (2, 5, 9) for m in (1, 3)]
    Truncate(2)([[1, 2, 3], [4, 5, 6]]), AddToken('x', False)([['a'], ['b']])
    to_str(to_bytes(np.array(['é']), 'latin1'), 'latin1')
    vision.HorizontalFlip()(image), vision.VerticalFlip()(image), vision.ToNumpy()(picture)
    np.array(vision.Grayscale()(picture)), np.array(vision.Grayscale(3)(picture))
    """,
)
compare(
    CLASSIC,
    """
    np.array(py.Decode()(png).resize((4, 3))), c.Decode(True)(png), c.Resize((4, 3))(picture)
    py.Normalize([0.1, 0.2, 0.3], [1, 0.2, 0.3])(chw), py.Normalize([0], [0.2])(np.float32(chw))
    py.NormalizePad([0.1, 0.2, 0.3], [1, 0.2, 0.3], 'float16')(np.float32(chw))
    old.Compose([py.Decode(), np.array])(png), read(D.map(old.OneHotOp(4, 0.1), 'n'))
    old.OneHotOp(3)(np.array([[2], [0]]))
    """,
)
