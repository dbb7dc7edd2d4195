# yaml-language-server: $schema=../schemas/stack.json
encryptionsalt: v1:HIsQDQi5Vyw=:v1:65s/TYj8wQA1P8Sm:lR4cE1hzVRjWrHkT0cL+VNvGPwjpjg==
config:
  testbed:hardware: gpu
  testbed:gpuApi: dra
