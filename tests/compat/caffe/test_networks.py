from pathlib import Path

import numpy as np
import pytest
from sources.containers.making import write_lmdb
from support import encode, texture
from windowing.making import window_text

import pixfeed as pf
from pixfeed.compat import caffe

NETWORK = """\
name: "Net" # a comment with a { brace
layer {
  name: "train"
  type: "WindowData"
  top: "data" top: "label"
  include { phase: TRAIN }
  transform_param { mirror: true crop_size: 8 mean_value: 104 mean_value: [117.5, 1.23e2f] }
  window_data_param {
    source: "w" '.txt'
    batch_size: 4, fg_fraction: .5; context_pad: 0x1
    crop_mode: "square"
  }
}
layer: <
  name: "test" type: "ImageData" exclude: { phase: TRAIN } exclude { stage: "deploy" }
  image_data_param { source: "list.txt" is_color: false new_height: 5 new_width: 6 }
>
layer { name: "conv" type: "Convolution" anything { weight_filler { type: "gaussian" std: -1e-2 } } }
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a#.png").write_bytes(encode(pixels := texture(20, 30), "PNG"))
    Path("w.txt").write_text(window_text([("a#.png", pixels, [(1, 1, 0, 0, 9, 9), (1, 0, 5, 5, 25, 9)])]))
    Path("list.txt").write_text("a#.png 3\n")

    def load_text(text=NETWORK, *arguments, **options):
        Path("net.prototxt").write_bytes(text.encode())
        return caffe.from_prototxt("net.prototxt", *arguments, **options)

    return load_text


@pytest.mark.parametrize("text", [NETWORK, "\ufeff" + NETWORK.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_each_phase_has_its_layer(load, text):
    own = {"source": "w.txt", "batch_size": 4, "fg_fraction": 0.5, "context_pad": 1, "crop_mode": "square"}
    same = caffe.WindowData(own, {"mirror": True, "crop_size": 8, "mean_value": [104, 117.5, 123]}, seed=5)
    np.testing.assert_array_equal(next(load(text, "train", seed=5))[0], next(same)[0])
    images, labels = next(load(text, caffe.TEST))
    assert (images.shape, labels.tolist()) == ((1, 1, 5, 6), [3])


def test_the_first_layer_format(load):
    write_lmdb(Path("db"))
    layer = load(
        "layers { type: DATA data_param { source: 'db' batch_size: 2 crop_size: 4 backend: LMDB prefetch: 2 } }"
    )
    assert next(layer)[0].shape == (2, 3, 4, 4)


def test_names_stages_and_levels_choose(load):
    def layer(name, rules):
        own = f'image_data_param {{ source: "list.txt" batch_size: {name} }}'
        return f'layer {{ name: "{name}" type: "ImageData" {own} {rules} }}\n'

    text = layer(1, 'include { not_stage: "a" max_level: 0 }') + layer(
        2, 'include { stage: "a" } include { min_level: 1 }'
    )
    assert [load(text, **wish).batch_size for wish in ({}, {"stages": ["a"]}, {"level": 1})] == [1, 2, 2]
    assert load('state { stage: "a" }' + text).batch_size == 2
    assert load(text + layer(3, ""), name="3").batch_size == 3
    with pytest.raises(pf.DataError, match=r"'1', '3'.*name="):
        load(text + layer(3, ""))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fg_fraction", "fg_fracton", "from line 2: .*Did you mean 'fg_fraction'\\?$"),
        ("transform_param", "transform_parm", "from line 2: .*Did you mean 'transform_param'"),
        ("crop_size: 8", "crop_size: 8 crop_size: 9", "crop_size is given again on line 7"),
        ("crop_size: 8", "crop_size: 8.5", "from line 2: crop_size must be a whole number"),
        ("crop_size: 8", "crop_size 8", 'line 7: Expected ":"'),
        ('"square"', '"square', "line 11: "),
        ("} } }", "} }", 'line 18: A "}" is missing'),
        ("include { phase: TRAIN }", "include { phase: TEST }", "no Data, ImageData or WindowData layer"),
        (NETWORK, 'net: "train.prototxt"', "is a solver.*train.prototxt"),
        (NETWORK, "a { " * 5000, "line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_names_the_file_and_the_place(load, old, new, message):
    with pytest.raises(pf.DataError, match=rf"net\.prototxt.*{message}"):
        load(NETWORK.replace(old, new))
