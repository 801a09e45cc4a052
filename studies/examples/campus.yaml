# Two invented walks across a campus, each cut off before it arrives.
worlds:
  - id: campus
    map: |
      .........
      ..##.##..
      ..##.##..
      .........
      ..##.##..
      .........
    goals: {library: [0, 0], cafe: [0, 8], gym: [5, 8]}

trials:
  - {id: straight on, world: campus, start: [5, 1], actions: up up right right right right right right up up}
  - {id: change of mind, world: campus, start: [5, 4], actions: up up left left right right right right right down}
