<?xml version="1.0"?>
<PhoronixTestSuite>
  <System><Identifier>off</Identifier><Hardware>Processor: One (4 Cores), Memory: 8GB</Hardware></System>
  <System><Identifier>on</Identifier><Hardware>Processor: Two (4 Cores), Memory: 8GB</Hardware></System>
  <Result>
    <Title>Pack</Title><Description>Tar &amp; Zip</Description><Scale>Widgets</Scale><Proportion>HIB</Proportion>
    <DisplayFormat>BAR_GRAPH</DisplayFormat>
    <Data>
      <Entry><Identifier>on</Identifier><Value>80</Value><RawString></RawString></Entry>
      <Entry><Identifier>off</Identifier><Value>100</Value><RawString>99:101</RawString></Entry>
    </Data>
  </Result>
  <Result>
    <Title>Pack</Title><Description>Power</Description><Scale>Watts</Scale><DisplayFormat>LINE_GRAPH</DisplayFormat>
    <Data><Entry><Identifier>on</Identifier><Value>30,31,32</Value></Entry></Data>
  </Result>
  <Result>
    <Title>Build</Title><Scale>Seconds</Scale><Proportion>LIB</Proportion>
    <Data><Entry><Identifier>on</Identifier><Value/></Entry></Data>
  </Result>
</PhoronixTestSuite>
