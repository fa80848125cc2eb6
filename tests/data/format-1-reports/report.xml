<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="tfmatrix" tests="22" failures="3" errors="6" skipped="0">
  <testsuite name="keras_batchnorm" tests="6" failures="0" errors="0" skipped="0">
    <testcase classname="keras_batchnorm" name="eager against repeat [2.21.0, oneDNN on]">
      <system-out>identical: The same bits.</system-out>
    </testcase>
    <testcase classname="keras_batchnorm" name="graph against mode [2.21.0, oneDNN on]">
      <system-out>round-off: Round-off of 2.7e-10. 0 of 6 tensors over tolerance; largest difference 2.33e-10 at grad_kernel[0, 0, 2, 2].</system-out>
    </testcase>
    <testcase classname="keras_batchnorm" name="eager against repeat [2.21.0, oneDNN off]">
      <system-out>identical: The same bits.</system-out>
    </testcase>
    <testcase classname="keras_batchnorm" name="eager against baseline [2.21.0, oneDNN off]">
      <system-out>round-off: Round-off of 1.5e-8. 0 of 6 tensors over tolerance; largest difference 2.98e-08 at loss.</system-out>
    </testcase>
    <testcase classname="keras_batchnorm" name="graph against mode [2.21.0, oneDNN off]">
      <system-out>round-off: Round-off of 1.5e-9. 0 of 6 tensors over tolerance; largest difference 1.69e-09 at grad_kernel[2, 0, 0, 2].</system-out>
    </testcase>
    <testcase classname="keras_batchnorm" name="graph against baseline [2.21.0, oneDNN off]">
      <system-out>round-off: Round-off of 1.5e-8. 0 of 6 tensors over tolerance; largest difference 2.98e-08 at loss.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="leaky_slope_above_one" tests="10" failures="3" errors="0" skipped="0">
    <testcase classname="leaky_slope_above_one" name="eager against repeat [2.21.0, oneDNN on]">
      <system-out>identical: The same bits.</system-out>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="eager against reference [2.21.0, oneDNN on]">
      <system-out>round-off: Round-off of 0. 0 of 1 tensor over tolerance; largest difference 0 at y[0].</system-out>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="graph against mode [2.21.0, oneDNN on]">
      <failure message="diverges: y differs by 74% (4.0 against 12.0 at [3]), and that is past the tolerance. By the reference, graph is wrong." type="diverges">diverges: y differs by 74% (4.0 against 12.0 at [3]), and that is past the tolerance. By the reference, graph is wrong.</failure>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="graph against reference [2.21.0, oneDNN on]">
      <failure message="diverges: y differs by 74% (4.0 against 12.0 at [3]), and that is past the tolerance." type="diverges">diverges: y differs by 74% (4.0 against 12.0 at [3]), and that is past the tolerance.</failure>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="eager against repeat [2.21.0, oneDNN off]">
      <system-out>identical: The same bits.</system-out>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="eager against baseline [2.21.0, oneDNN off]">
      <system-out>identical: The same bits.</system-out>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="eager against reference [2.21.0, oneDNN off]">
      <system-out>round-off: Round-off of 0. 0 of 1 tensor over tolerance; largest difference 0 at y[0].</system-out>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="graph against mode [2.21.0, oneDNN off]">
      <system-out>identical: The same bits.</system-out>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="graph against baseline [2.21.0, oneDNN off]">
      <failure message="diverges: y differs by 74% (12.0 against 4.0 at [3]), and that is past the tolerance. By the reference, the baseline is wrong." type="diverges">diverges: y differs by 74% (12.0 against 4.0 at [3]), and that is past the tolerance. By the reference, the baseline is wrong.</failure>
    </testcase>
    <testcase classname="leaky_slope_above_one" name="graph against reference [2.21.0, oneDNN off]">
      <system-out>round-off: Round-off of 0. 0 of 1 tensor over tolerance; largest difference 0 at y[0].</system-out>
    </testcase>
  </testsuite>
  <testsuite name="xla_gather_out_of_range" tests="6" failures="0" errors="6" skipped="0">
    <testcase classname="xla_gather_out_of_range" name="eager against repeat [2.21.0, oneDNN on]">
      <error message="error: In eager: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {&quot;y&quot;: tf.gather(table, indices)}." type="error">error: In eager: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {"y": tf.gather(table, indices)}.</error>
    </testcase>
    <testcase classname="xla_gather_out_of_range" name="graph against mode [2.21.0, oneDNN on]">
      <error message="error: In graph and eager: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {&quot;y&quot;: tf.gather(table, indices)}." type="error">error: In graph and eager: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {"y": tf.gather(table, indices)}.</error>
    </testcase>
    <testcase classname="xla_gather_out_of_range" name="eager against repeat [2.21.0, oneDNN off]">
      <error message="error: In eager: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {&quot;y&quot;: tf.gather(table, indices)}." type="error">error: In eager: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {"y": tf.gather(table, indices)}.</error>
    </testcase>
    <testcase classname="xla_gather_out_of_range" name="eager against baseline [2.21.0, oneDNN off]">
      <error message="error: In this cell and the baseline: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {&quot;y&quot;: tf.gather(table, indices)}." type="error">error: In this cell and the baseline: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {"y": tf.gather(table, indices)}.</error>
    </testcase>
    <testcase classname="xla_gather_out_of_range" name="graph against mode [2.21.0, oneDNN off]">
      <error message="error: In graph and eager: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {&quot;y&quot;: tf.gather(table, indices)}." type="error">error: In graph and eager: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {"y": tf.gather(table, indices)}.</error>
    </testcase>
    <testcase classname="xla_gather_out_of_range" name="graph against baseline [2.21.0, oneDNN off]">
      <error message="error: In this cell and the baseline: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {&quot;y&quot;: tf.gather(table, indices)}." type="error">error: In this cell and the baseline: InvalidArgumentError: indices[1] = 9 is not in [0, 4); op GatherV2; at cases/xla_gather_out_of_range.py:17: return {"y": tf.gather(table, indices)}.</error>
    </testcase>
  </testsuite>
</testsuites>
