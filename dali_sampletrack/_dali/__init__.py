"""All that knows DALI: loading the plugin, the operator in Python, and driving a pipeline."""
