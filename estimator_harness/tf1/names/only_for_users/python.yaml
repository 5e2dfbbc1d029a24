# What the standard library has removed or changed since Python 3.7, the last that TensorFlow 1.15 ran on.
base64:
  base64: decodestring=decodebytes encodestring=encodebytes
collections:
  collections.abc: >-
    AsyncGenerator AsyncIterable AsyncIterator Awaitable Callable Collection Container Coroutine Generator Hashable
    ItemsView Iterable Iterator KeysView Mapping MappingView MutableMapping MutableSequence MutableSet Reversible
    Sequence Set Sized ValuesView
configparser:
  configparser: SafeConfigParser=ConfigParser
fractions:
  math: gcd
imp:
  imp: "*"
  importlib: reload
  types: new_module=ModuleType
  ours.removed.imp: PKG_DIRECTORY PY_SOURCE find_module load_module load_source
inspect:
  ours.removed.python_3_7: ArgSpec formatargspec getargspec
json:
  ours.removed.python_3_7: load=load_json loads=loads_json
os:
  ours.removed.python_3_7: errno
pipes:
  pipes: "*"
  shlex: quote
random:
  ours.removed.python_3_7: randint randrange sample seed shuffle
time:
  time: clock=process_time
