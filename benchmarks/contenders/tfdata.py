"""tf.data with decode_and_crop_jpeg, or the decoder of another format."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from .job import Job
from .meters import Batches
from .workloads import CROP, FLIPPED, MEAN_255, RATIO, SCALE, SHORT_SIDE, SIDES, STD_255


def batches(job: Job) -> Batches:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    train = job.workload in FLIPPED
    # TensorFlow's own default is the fast IDCT.
    decoding = {"dct_method": "INTEGER_FAST" if "fastidct" in job.variant else "INTEGER_ACCURATE"}
    mean = tf.constant(MEAN_255, shape=(3, 1, 1))
    gain = 1 / tf.constant(STD_255, shape=(3, 1, 1))
    is_jpeg = Path(job.files[0]).read_bytes().startswith(b"\xff\xd8")

    def resized(data: tf.Tensor) -> tf.Tensor:
        whole = None if is_jpeg else tf.io.decode_image(data, channels=3, expand_animations=False)
        shape = tf.io.extract_jpeg_shape(data) if is_jpeg else tf.shape(whole)
        if train:
            begin, size, _ = tf.image.sample_distorted_bounding_box(
                shape,
                tf.zeros([1, 0, 4]),
                min_object_covered=0,
                aspect_ratio_range=RATIO,
                area_range=SCALE,
                max_attempts=10,
                use_image_if_no_bounding_boxes=True,
            )
            window = tf.concat([begin[:2], size[:2]], 0)
        else:
            side = tf.reduce_min(shape[:2]) * CROP // SHORT_SIDE
            window = tf.concat([(shape[:2] - side) // 2, [side, side]], 0)
        if is_jpeg:
            image = tf.io.decode_and_crop_jpeg(data, window, channels=3, **decoding)
        else:
            image = whole[window[0] : window[0] + window[2], window[1] : window[1] + window[3]]
        return tf.image.resize(image, [SIDES[job.workload]] * 2, antialias=job.variant == "aa")

    def load(path: tf.Tensor) -> tf.Tensor:
        data = tf.io.read_file(path)
        image = tf.io.decode_jpeg(data, 3, **decoding) if job.workload == "faces" else resized(data)
        if train:
            image = tf.image.random_flip_left_right(image)
        return (tf.cast(tf.transpose(image, [2, 0, 1]), tf.float32) - mean) * gain

    dataset = tf.data.Dataset.from_tensor_slices(job.files)
    if train:
        dataset = dataset.shuffle(len(job.files))
    dataset = dataset.repeat().map(load, num_parallel_calls=tf.data.AUTOTUNE, deterministic=not train)
    options = tf.data.Options()
    options.threading.private_threadpool_size = job.threads
    options.threading.max_intra_op_parallelism = 1
    for batch in dataset.batch(job.batch, drop_remainder=True).prefetch(2).with_options(options):
        yield np.asarray(memoryview(batch))  # .numpy() would copy
