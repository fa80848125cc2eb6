"""Undo what one run of a script leaves behind in its process, so that the next run starts as the first did."""

from __future__ import annotations

import gc
import os
import shutil
import sys
from collections.abc import Iterator

import tensorflow as tf
from absl import flags
from tensorflow.python.eager import context
from tensorflow.python.framework import ops
from tensorflow.python.util import _pywrap_determinism as determinism

from ...server.job import Job
from ...tf.own_code import is_own_file


def _paths_under(folder: str) -> Iterator[str]:
    """List a folder's files and folders. It follows no link and enters no mount, since those lead to the user's."""
    for parent, folders, files in os.walk(folder):
        for name in [*folders, *files]:
            yield os.path.join(parent, name)
        folders[:] = [name for name in folders if not os.path.ismount(os.path.join(parent, name))]


class FreshStart:
    def __init__(self, job: Job) -> None:
        self._is_first = True
        self._work = str(job.folders.work)
        self._paths = set(_paths_under(self._work))

        self._folder = os.getcwd()
        self._environment = dict(os.environ)
        self._import_path = list(sys.path)
        self._streams = (sys.stdout, sys.stderr)

        self._floatx = tf.keras.backend.floatx()
        self._image_format = tf.keras.backend.image_data_format()
        self._is_deterministic = determinism.is_enabled()
        self._grappler = dict(context.context()._optimizer_experimental_options)
        self._jit = context.context()._optimizer_jit

    def prepare(self) -> None:
        """Before the first run this touches nothing, since a script may set what only a new TensorFlow takes."""
        if self._is_first:
            self._is_first = False
            return
        self._restore_process()
        self._remove_new_files()
        self._forget_own_code()
        self._restore_tensorflow()
        gc.collect()

    def _restore_process(self) -> None:
        os.chdir(self._folder)
        os.environ.clear()
        os.environ.update(self._environment)
        sys.path[:] = self._import_path
        sys.stdout, sys.stderr = self._streams

    def _remove_new_files(self) -> None:
        for path in sorted(set(_paths_under(self._work)) - self._paths, reverse=True):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.remove(path)

    def _forget_own_code(self) -> None:
        """Its modules run again, and so define their flags and gradients again."""
        own_modules = set()
        for name, module in list(sys.modules.items()):
            if is_own_file(getattr(module, "__dict__", {}).get("__file__")):
                own_modules.add(name)
                if name != "__main__":
                    del sys.modules[name]

        for module_name, defined in list(flags.FLAGS.flags_by_module_dict().items()):
            if module_name in own_modules or is_own_file(module_name):
                for flag in list(defined):
                    for name in filter(None, (flag.name, flag.short_name)):
                        if name in flags.FLAGS:
                            delattr(flags.FLAGS, name)

        gradients = ops._gradient_registry._registry
        for name, entry in list(gradients.items()):
            if getattr(entry["type"], "__module__", None) in own_modules:
                del gradients[name]

    def _restore_tensorflow(self) -> None:
        tf.keras.backend.clear_session()
        tf.keras.backend.set_floatx(self._floatx)
        tf.keras.backend.set_image_data_format(self._image_format)
        # Keras 3's clear_session() has forgotten its policy, and it takes no None. TF1's behaviour has no policy.
        if not hasattr(tf.keras, "ops") and tf.executing_eagerly():
            tf.keras.mixed_precision.set_global_policy(None)

        tf.config.run_functions_eagerly(False)
        determinism.enable(self._is_deterministic)
        context.context()._optimizer_experimental_options = dict(self._grappler)
        context.context().optimizer_jit = self._jit  # this also makes Grappler's options count anew
