"""Benchmark suites, and the scripts that fit the parameters that ship with Podoba.

`make bench DATA=directory [ONLY="quality ..."]` prints the tables of docs/benchmarks.md. Each suite
is a module with a function `main(data_directory, work_directory)`. `data_directory` contains the
datasets, and `work_directory` is empty and temporary.

Parameters were fitted on the first, third, fifth and further odd classes or images of a dataset.
The others are held out; the tables call them the "untouched half".
"""
